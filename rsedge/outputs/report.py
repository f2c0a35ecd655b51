"""One HTML file that works offline: totals, charts, a map, and the best crop of each find."""

import base64
import hashlib
import html
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache
from importlib.resources import files
from pathlib import Path, PurePath
from string import Template
from typing import Any

import numpy as np
import orjson
import shapely

from rsedge.outputs.coverage import Coverage, Piece, mosaic
from rsedge.outputs.crops import BestCrops, crop_jpeg
from rsedge.outputs.drawing import class_colour
from rsedge.outputs.finds import Catalogue, Find, check_tracked
from rsedge.outputs.pictures import encode_image
from rsedge.outputs.result import Result
from rsedge.outputs.rewritten import RewrittenOutput
from rsedge.outputs.totals import Totals
from rsedge.sources import Source
from rsedge.survey.lines import segments_of
from rsedge.survey.plan import Line, Zone
from rsedge.tracking.camera_motion import moved
from rsedge.version import __version__

MAX_FINDS = 20_000  # that are shown one by one. The totals count all
_CROP_SIDE, _CROP_QUALITY = 128, 80
_FIELDS = ("class", "score", "time", "lat", "lon", "size_m", "speed", "dwell_s")


class ReportOutput(RewrittenOutput):
    def __init__(self, path: Path, source: Source | None = None) -> None:
        super().__init__(path)
        self._name = _short_name(source.name) if source else path.stem
        self._totals, self._catalogue, self._coverage = Totals(source), Catalogue(), Coverage()
        self._paths = [str(path) for path in source.paths] if source else []
        self._best = BestCrops()
        self._crops: dict[Find, bytes] = {}
        self._pixel_places: dict[Find, list[float]] = {}
        self._class_names: tuple[str, ...] = ()
        self._marks: list[Zone | Line] = []
        self._mosaic = lru_cache(maxsize=1)(_mosaic_of)

    def take(self, result: Result) -> None:
        check_tracked(result, self.path)
        self._totals.add(result)
        self._coverage.add(result)
        if not self._class_names and result.tally:
            self._marks = [mark for mark, _, _ in result.tally.totals()]
        self._class_names = result.class_names
        to_plane = self._coverage.from_pixels(result) if self._coverage.plane is None else None
        for find in self._catalogue.update(result):
            if (len(self._crops) < MAX_FINDS or find in self._crops) and self._best.is_due(find):
                self._crops[find] = crop_jpeg(result.frame, find.best["box"], _CROP_SIDE, _CROP_QUALITY)
                if to_plane is not None:
                    centre = np.reshape(find.best["box"], (2, 2)).mean(axis=0, keepdims=True)
                    self._pixel_places[find] = moved(centre, to_plane)[0].round(1).tolist()

    def snapshot(self, *, is_final: bool) -> Callable[[], None]:
        coverage, totals = self._coverage, self._totals.as_dict()
        for path in self._paths if totals["warnings"] else ():  # a customer has no need of the surveyor's folders
            totals["warnings"] = [warning.replace(path, PurePath(path).name) for warning in totals["warnings"]]
        content = {
            "name": self._name,
            "made": f"{datetime.now().astimezone():%d %B %Y}".lstrip("0"),
            "version": __version__,
            "totals": totals,
            "colours": {name: class_colour(class_id) for class_id, name in enumerate(self._class_names)},
            "origin": coverage.plane and [float(degrees) for degrees in coverage.plane.origin],
            "area_m2": coverage.plane and coverage.area.area,
            "flight": [path.copy() for path in coverage.paths],
            "marks": [self._mark(mark) for mark in self._marks],
            "unlisted": len(self._catalogue.by_number) - len(self._crops),
        }
        area, pieces = coverage.area, tuple(coverage.pieces)
        finds = [(self._entry(find), jpeg) for find, jpeg in self._crops.items()]

        def save() -> None:
            rings = shapely.get_rings(shapely.get_parts(area))
            content["covered"] = [shapely.get_coordinates(ring).round(1) for ring in rings]
            content["finds"] = [entry | {"crop": _address(jpeg)} for entry, jpeg in finds]
            self.save(_page(content | {"mosaic": self._mosaic(pieces)}))

        return save

    def _entry(self, find: Find) -> dict[str, Any]:
        record, coverage = find.record(), self._coverage
        entry = {name: record[name] for name in _FIELDS if name in record}
        entry |= {"id": find.number, "source": _short_name(record["source"]), "counted": not find.is_withdrawn}
        if coverage.plane is None:
            entry["place"] = self._pixel_places.get(find)
        elif "lat" in record:
            places = coverage.from_lat_lon([(record["lat"], record["lon"]), *(each[::-1] for each in find.path())])
            entry["place"], *entry["path"] = places.round(2).tolist()
        return entry

    def _mark(self, mark: Zone | Line) -> dict[str, Any]:
        points, coverage = segments_of(mark.shape).reshape(-1, 2), self._coverage
        if mark.on_map:
            points = coverage.from_lat_lon(points[:, ::-1]) if coverage.plane else points[:0]
        else:
            points = points[:0] if coverage.first_to_plane is None else moved(points, coverage.first_to_plane)
        segments = points.reshape(-1, 4).round(2)
        segments = segments[np.isfinite(segments).all(axis=1)]
        return {"name": mark.name, "is_line": isinstance(mark, Line), "segments": segments.tolist()}


def _mosaic_of(pieces: tuple[Piece, ...]) -> dict[str, Any] | None:
    return mosaic(list(pieces), lambda image: _address(encode_image(image, ".jpg", 80)))


def _short_name(source: str) -> str:
    return source if "://" in source else PurePath(source).name or source


def _address(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def _page(content: dict[str, Any]) -> bytes:
    """The policy lets only the page's own script run, and lets nothing be fetched."""
    template, *scripts = (
        files("rsedge.outputs").joinpath(name).read_text("utf-8")
        for name in ("report.html", "report_map.js", "report.js")
    )
    script, distinct = "\n".join(scripts), content["totals"]["distinct"]
    return (
        Template(template)
        .substitute(
            title=html.escape(content["name"]),
            plain_totals=html.escape(", ".join(f"{name}: {count}" for name, count in distinct.items()) or "No objects"),
            data=orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY).decode().replace("<", "\\u003c"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
        .encode()
    )
