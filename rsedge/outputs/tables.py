"""JSON Lines and CSV: text that is appended to frame by frame."""

import csv
import errno
import io
import logging
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import repeat
from pathlib import Path

from rsedge.errors import InputError, RsedgeError
from rsedge.outputs.durable import DurableFile
from rsedge.outputs.records import detection_columns, detection_records, frame_flags, frame_record, to_json
from rsedge.outputs.result import Result
from rsedge.structures.detections import COLUMNS
from rsedge.util.files import writing

logger = logging.getLogger(__name__)

_STDOUT = threading.Lock()
_FIRST_HEADINGS = "frame,time,source,class,class_id,score,x1,y1,x2,y2,track,lat,lon,truncated,captured_at,damaged"
# Further columns come last, so that programs which count columns keep working.
_HEADINGS = tuple(dict.fromkeys([*_FIRST_HEADINGS.split(","), *(h for c in COLUMNS.values() for h in c.headings)]))


def json_line(result: Result) -> bytes:
    return to_json(frame_record(result.frame) | frame_flags(result) | {"detections": detection_records(result)}) + b"\n"


def csv_rows(result: Result) -> bytes:
    frame = frame_record(result.frame)
    frame.update(
        source=_inert(frame["source"]), **{name: str(flag).lower() for name, flag in frame_flags(result).items()}
    )
    columns = detection_columns(replace(result, class_names=tuple(map(_inert, result.class_names))))
    rows = zip(*(columns.get(name, repeat(frame.get(name))) for name in _HEADINGS), strict=False)
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


class _AppendedFile:
    def __init__(self, path: Path, header: bytes, encode: Callable[[Result], bytes]) -> None:
        self._path, self._header, self._encode = path, header, encode
        self._file: DurableFile | None = None

    def write(self, result: Result) -> None:
        if self._file is None:
            self._file = DurableFile(self._path)
            self._file.write(self._header)
        self._file.write(self._encode(result))

    def close(self) -> None:
        if self._file:
            self._file.close()


class JsonLinesOutput(_AppendedFile):
    """A line for every frame."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, b"", json_line)


class CsvOutput(_AppendedFile):
    """A row for every detection."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, ",".join(_HEADINGS).encode() + b"\r\n", csv_rows)


class StdoutOutput:
    """JSON Lines, each sent on at once. A reader that leaves ends the run only if nothing else takes its results."""

    def __init__(self, is_only_output: bool) -> None:
        if sys.stdout is None:
            raise InputError("Standard output is closed. Name a file, as in --out found.jsonl")
        self._is_only_output = is_only_output

    def write(self, result: Result) -> None:
        line = json_line(result)
        with _STDOUT:  # several sources share it
            if not sys.stdout.closed:
                self._send(line)
            elif self._is_only_output:
                raise BrokenPipeError(errno.EPIPE, "Broken pipe")

    def _send(self, line: bytes) -> None:
        try:
            with writing("standard output"):
                sys.stdout.buffer.write(line)
                sys.stdout.buffer.flush()
        except (BrokenPipeError, RsedgeError) as error:
            with suppress(OSError):  # or what is still in its buffer would fail once more, when Python exits
                sys.stdout.close()
            if self._is_only_output or isinstance(error, RsedgeError):
                raise
            logger.warning("Nothing reads standard output any more. The other outputs go on")

    def close(self) -> None:
        """Standard output belongs to the process."""


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
