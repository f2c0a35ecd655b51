"""Results as plain values, rounded once for all the text formats."""

from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from rsedge.imaging.frames import Frame
from rsedge.outputs.result import Result
from rsedge.structures.detections import COLUMNS, Column

BOX_DECIMALS, _SCORE_DECIMALS, _TIME_DECIMALS = 1, 4, 6
_LISTS = {"box": ("x1", "y1", "x2", "y2")} | {c.key: c.parts for c in COLUMNS.values() if c.key and c.parts}


def frame_record(frame: Frame) -> dict[str, Any]:
    record = {
        "frame": frame.index,
        "time": round(frame.time, _TIME_DECIMALS),
        "source": frame.source,
        "width": frame.width,
        "height": frame.height,
    }
    if frame.captured_at is not None:
        record["captured_at"] = round(frame.captured_at, _TIME_DECIMALS)
    return record


def frame_flags(result: Result) -> dict[str, bool]:
    return {"truncated": bool(result.detections.truncated)} | ({"damaged": True} if result.frame.damaged else {})


def to_json(record: dict[str, Any]) -> bytes:
    return orjson.dumps(record, option=orjson.OPT_SERIALIZE_NUMPY)


def detection_records(result: Result) -> list[dict[str, Any]]:
    found, names = result.detections, result.class_names
    columns = _rounded(found.boxes, BOX_DECIMALS), _rounded(found.scores, _SCORE_DECIMALS), found.class_ids.tolist()
    records = [
        {"box": box, "score": score, "class": names[class_id], "class_id": class_id}
        for box, score, class_id in zip(*columns, strict=True)
    ]
    for name, column in COLUMNS.items():
        if (values := getattr(found, name)) is not None:
            _add_column(records, column, values)
    return records


def detection_columns(result: Result) -> dict[str, list[Any]]:
    """The same values by the headings of a table, with None for an unknown one."""
    found, class_ids = result.detections, result.detections.class_ids.tolist()
    columns = dict(zip(_LISTS["box"], _rounded(found.boxes.T, BOX_DECIMALS), strict=True))
    columns |= {"score": _rounded(found.scores, _SCORE_DECIMALS), "class_id": class_ids}
    columns["class"] = [result.class_names[class_id] for class_id in class_ids]
    for name, column in COLUMNS.items():
        if (values := getattr(found, name)) is not None:
            parts = np.atleast_2d(values.T)
            known = parts >= 0 if column.decimals is None else np.isfinite(parts).all(axis=0)
            shown = parts if column.decimals is None else parts.astype(np.float64).round(column.decimals)
            columns.update(zip(column.headings, np.where(known, shown.astype(object), None).tolist(), strict=True))  # type: ignore[call-overload]
    return columns


def flattened(record: dict[str, Any]) -> dict[str, Any]:
    """A detection's record with a name for every number, since a table or a GIS sorts and filters by no list."""
    flat = dict(record)
    for key, parts in _LISTS.items():
        if key in flat:
            flat.update(zip(parts, flat.pop(key), strict=True))
    return flat


def _add_column(records: list[dict[str, Any]], column: Column, values: NDArray[Any]) -> None:
    """An unknown number is left out, and an unknown id is null."""
    if column.decimals is None:
        for record, value in zip(records, values.tolist(), strict=True):
            record[column.key or column.item] = value if value >= 0 else None
        return
    known = np.flatnonzero(np.isfinite(values).all(axis=tuple(range(1, values.ndim))))
    for index, value in zip(known.tolist(), _rounded(values[known], column.decimals), strict=True):
        if column.parts and not column.key:
            records[index].update(zip(column.parts, value, strict=True))
        else:
            records[index][column.key or column.item] = value


def _rounded(values: NDArray[Any], decimals: int) -> list[Any]:
    return values.astype(np.float64).round(decimals).tolist()
