"""Results as plain values, rounded once for all the text formats."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsedge.imaging.frames import Frame, Result

BOX_DECIMALS, _SCORE_DECIMALS, _DEGREE_DECIMALS, _TIME_DECIMALS = 1, 4, 8, 6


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


def detection_records(result: Result) -> list[dict[str, Any]]:
    found, names = result.detections, result.class_names
    columns = _rounded(found.boxes, BOX_DECIMALS), _rounded(found.scores, _SCORE_DECIMALS), found.class_ids.tolist()
    records = [
        {"box": box, "score": score, "class": names[class_id], "class_id": class_id}
        for box, score, class_id in zip(*columns, strict=True)
    ]
    if found.track_ids is not None:
        for record, track in zip(records, found.track_ids.tolist(), strict=True):
            record["track"] = track if track >= 0 else None
    if found.lat_lon is not None:
        known = np.flatnonzero(np.isfinite(found.lat_lon).all(axis=1))
        for index, (lat, lon) in zip(known.tolist(), _rounded(found.lat_lon[known], _DEGREE_DECIMALS), strict=True):
            records[index].update(lat=lat, lon=lon)
    return records


def _rounded(values: NDArray[Any], decimals: int) -> list[Any]:
    return values.astype(np.float64).round(decimals).tolist()
