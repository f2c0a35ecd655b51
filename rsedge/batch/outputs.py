"""The files that a worker writes for one item."""

from pathlib import Path

from rsedge.outputs import Output
from rsedge.outputs.durable import DurableFile
from rsedge.outputs.finds import Catalogue, Find, Finds
from rsedge.outputs.geojson import point_feature
from rsedge.outputs.pictures import ImageOutput
from rsedge.outputs.result import Result
from rsedge.outputs.targets import FORMATS, plan_files, target_for
from rsedge.sources import Source


def output_for(path: Path, source: Source) -> Output:
    if FORMATS[path.suffix].is_picture:
        return _PageImages(path)
    [output] = plan_files([target_for(str(path), source)], source)[1]
    return _WherePlaced(output) if FORMATS[path.suffix].is_map else output


class _WherePlaced:
    """In a mixed archive, a source without positions is no error. It only has no map."""

    def __init__(self, output: Output) -> None:
        self._output, self.close = output, output.close

    def write(self, result: Result) -> None:
        if result.detections.lat_lon is not None:
            self._output.write(result)


class _PageImages:
    def __init__(self, path: Path) -> None:
        self._path = path

    def write(self, result: Result) -> None:
        page = f"#{result.frame.index + 1}" if result.frame.index else ""
        ImageOutput(self._path.with_stem(self._path.stem + page)).write(result)

    def close(self) -> None:
        """Each image is complete when it is written."""


class ObjectsOutput:
    """An item's share of the map over all: a GeoJSON feature a line, in an order that timing does not change."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: DurableFile | None = None
        self._tracked, self._untracked = Catalogue(), Finds()
        self.count: int | None = None  # None while nothing has had a position

    def write(self, result: Result) -> None:
        if result.detections.lat_lon is None:
            return
        self.count = self.count or 0
        if result.detections.track_ids is not None:
            self._tracked.update(result)
        else:
            for finds in self._untracked.update(result):
                self._append(finds)

    def close(self) -> None:
        self._append(self._tracked.counted())
        self._tracked = Catalogue()
        if self._file is not None:
            self._file.close()

    def _append(self, finds: list[Find]) -> None:
        if lines := [point_feature(find) + b"\n" for find in finds if "lat" in find.best]:
            self._file = self._file or DurableFile(self._path)
            self._file.write(b"".join(lines))
            self.count = (self.count or 0) + len(lines)
