"""Parsing XML and JSON label files, with errors that name the line."""

import json
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from rsedge.datasets.labels import LabelError, read_bytes, read_text

MAX_DOCUMENT_BYTES = 2048 << 20  # for a file that holds the labels of a whole data set


def read_json(file: Path, limit: int) -> Any:
    try:
        return json.loads(read_text(file, limit))
    except json.JSONDecodeError as error:
        raise LabelError(f"not valid JSON: {error.msg}", error.lineno) from error
    except LabelError:
        raise
    except (RecursionError, ValueError) as error:
        raise LabelError("not usable JSON: it is nested too deeply, or a number is too long") from error


def read_xml(file: Path, limit: int) -> Element:
    """A tree of lower-case tags that know their lines. Entities, which can expand without end, are refused."""
    builder, parser = TreeBuilder(), expat.ParserCreate()

    def refuse_entity(*_: object) -> None:
        raise LabelError("XML entities are not allowed in a label file", parser.CurrentLineNumber)

    def start(tag: str, attributes: dict[str, str]) -> None:
        stripped = {name.lower(): value.strip() for name, value in attributes.items()}
        builder.start(tag.lower(), stripped | {"line": str(parser.CurrentLineNumber)})

    parser.buffer_text = True
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: builder.end(tag.lower())
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = refuse_entity
    try:
        parser.Parse(read_bytes(file, limit).lstrip(), True)
    except expat.ExpatError as error:
        raise LabelError(f"not well-formed XML: {expat.ErrorString(error.code)}", error.lineno) from error
    except LabelError:
        raise
    except (LookupError, ValueError) as error:
        raise LabelError("its encoding cannot be read; save it as UTF-8", 1) from error
    return builder.close()


def line_of(element: Element) -> int:
    return int(element.attrib["line"])


def starts_with(file: Path, *marks: bytes) -> bool:
    """Whether the first few kilobytes hold one of the marks, which tells formats apart without parsing."""
    try:
        with file.open("rb") as opened:
            start = opened.read(4096).lower()
    except OSError:
        return False
    return any(mark in start for mark in marks)
