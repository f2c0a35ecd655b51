"""One COCO JSON file: images, categories, and annotations with their scores."""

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
        annotations = (self._annotation(image["id"], record) for record in detection_records(result))
        self._file.append(_ANNOTATIONS, map(to_json, annotations))

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _annotation(self, image_id: int, record: dict[str, Any]) -> dict[str, Any]:
        self._count += 1
        x1, y1, x2, y2 = record.pop("box")
        width, height = round(x2 - x1, BOX_DECIMALS), round(y2 - y1, BOX_DECIMALS)
        del record["class"]
        return {
            "id": self._count,
            "image_id": image_id,
            "category_id": record.pop("class_id"),
            "bbox": [x1, y1, width, height],
            "area": round(width * height, 2 * BOX_DECIMALS),
            "iscrowd": 0,
            **record,
        }
