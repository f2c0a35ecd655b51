"""One COCO JSON file: images, categories, and annotations with their scores."""

from itertools import repeat
from pathlib import Path
from typing import Any

import orjson

from rsedge.outputs.json_lists import JsonLists
from rsedge.outputs.records import BOX_DECIMALS, detection_records, frame_flags, frame_record, to_json
from rsedge.outputs.result import Result

_IMAGES, _ANNOTATIONS = range(2)


class CocoOutput:
    """The file is valid after every write."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: JsonLists | None = None
        self._count = 0

    def write(self, result: Result) -> None:
        if self._file is None:
            categories = orjson.dumps([{"id": index, "name": name} for index, name in enumerate(result.class_names)])
            head = b'{"info":{},"categories":' + categories + b',"images":['
            self._file = JsonLists(self._path, [head, b',"annotations":['])
        image = frame_record(result.frame)
        image = {"id": image.pop("frame"), "file_name": image.pop("source"), **image, **frame_flags(result)}
        self._file.append(_IMAGES, [to_json(image)])
        records, corners = detection_records(result), result.detections.boxes.astype(float).round(BOX_DECIMALS)
        sizes = (corners[:, 2:] - corners[:, :2]).round(BOX_DECIMALS)
        areas = sizes.prod(axis=1).round(2 * BOX_DECIMALS)
        annotations = map(self._annotation, repeat(image["id"]), records, sizes.tolist(), areas.tolist())
        self._file.append(_ANNOTATIONS, map(to_json, annotations))

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _annotation(self, image_id: int, record: dict[str, Any], size: list[float], area: float) -> dict[str, Any]:
        self._count += 1
        del record["class"]
        return {
            "id": self._count,
            "image_id": image_id,
            "category_id": record.pop("class_id"),
            "bbox": record.pop("box")[:2] + size,
            "area": area,
            "iscrowd": 0,
            **record,
        }
