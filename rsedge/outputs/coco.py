"""One COCO JSON file: images, categories, and annotations with their scores."""

import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import orjson

from rsedge.outputs.durable import writing
from rsedge.outputs.records import BOX_DECIMALS, detection_records, frame_record
from rsedge.outputs.result import Result
from rsedge.util.files import atomic_path


class CocoOutput:
    """JSON is whole or useless, so the file appears at the end. Until then its lists wait on disk, not in memory."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lists: dict[str, IO[bytes]] = {}
        self._class_names: tuple[str, ...] = ()
        self._count = 0
        self._broken = False

    def write(self, result: Result) -> None:
        self._class_names = result.class_names
        image = frame_record(result.frame)
        image = {"id": image.pop("frame"), "file_name": image.pop("source"), **image}
        image["truncated"] = bool(result.detections.truncated)
        annotations = [self._annotation(image["id"], record) for record in detection_records(result)]
        self._broken = True
        with writing(self._path):
            self._append("images", [image])
            self._append("annotations", annotations)
        self._broken = False

    def close(self) -> None:
        lists, self._lists = self._lists, {}
        with writing(self._path), ExitStack() as stack:
            for spool in lists.values():
                stack.enter_context(spool)
            if not lists or self._broken:
                return
            categories = [{"id": index, "name": name} for index, name in enumerate(self._class_names)]
            with atomic_path(self._path) as scratch, scratch.open("wb") as file:
                file.write(b'{"info":{},"categories":' + orjson.dumps(categories))
                for name, spool in lists.items():
                    file.write(f',"{name}":['.encode())
                    spool.seek(0)
                    shutil.copyfileobj(spool, file)
                    file.write(b"]")
                file.write(b"}\n")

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

    def _append(self, name: str, items: list[dict[str, Any]]) -> None:
        if name not in self._lists:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._lists[name] = tempfile.TemporaryFile(dir=self._path.parent)  # noqa: SIM115 (closed by close)
        if items:
            spool = self._lists[name]
            spool.write((b"," if spool.tell() else b"") + orjson.dumps(items, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1])
