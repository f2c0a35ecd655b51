"""From the names after `--out` to the files that they stand for, and to the outputs that write those."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from rsedge.errors import InputError
from rsedge.outputs import Output
from rsedge.sources import Source
from rsedge.sources.names import public_name
from rsedge.util.claims import Claim


class Format(NamedTuple):
    output: str  # a class that takes the path. It is imported only when it is asked for
    is_map: bool = False  # it shows each object once, at its position
    is_picture: bool = False  # it holds one frame
    takes_source: bool = False  # its class is also given the source


_PICTURE = Format("rsedge.outputs.pictures:ImageOutput", is_picture=True)
FORMATS = {
    ".jsonl": Format("rsedge.outputs.tables:JsonLinesOutput"),
    ".csv": Format("rsedge.outputs.tables:CsvOutput"),
    ".json": Format("rsedge.outputs.coco:CocoOutput"),
    ".geojson": Format("rsedge.outputs.geojson:GeoJsonOutput", is_map=True),
    ".kml": Format("rsedge.outputs.layers:KmlOutput", is_map=True),
    ".gpkg": Format("rsedge.outputs.layers:GeoPackageOutput", is_map=True),
    ".html": Format("rsedge.outputs.report:ReportOutput", takes_source=True),
    ".mp4": Format("rsedge.outputs.video:VideoOutput"),
    **dict.fromkeys((".jpg", ".jpeg", ".png"), _PICTURE),
}


class Target(NamedTuple):
    """A file or a folder that a run writes."""

    path: Path
    make: Callable[[Path, Claim], Output]  # given the path that was granted, which for a live source may be another
    is_folder: bool = False
    names: Collection[Path] | None = None  # of the files that a folder gets, where those are known


def is_address(target: str) -> bool:
    return "://" in target


def is_broker(target: str) -> bool:
    return target.strip().lower().startswith(("mqtt://", "mqtts://"))


def is_video(target: str) -> bool:
    """An MP4 file, or a folder, which gets one for each video."""
    return (
        not is_address(target)
        and target != "-"
        and (target.endswith("/") or Path(target).suffix.lower() in ("", ".mp4"))
    )


def is_map(target: str) -> bool:
    return not is_address(target) and (kind := FORMATS.get(Path(target).suffix.lower())) is not None and kind.is_map


def shows_each_object_once(target: str) -> bool:
    return is_map(target) or is_broker(target) or (not is_address(target) and target.lower().endswith(".html"))


def target_of_source(target: str, index: int) -> str:
    """What a target becomes for one of several sources: a.2.mp4, out/2/, rtsp://host/name-2, or two ports higher."""
    path, scheme = Path(target), target.partition("://")[0].lower()
    if scheme in ("udp", "rtp"):  # RTP takes the next port for its reports
        return re.sub(r"(?<=:)\d+(?=/?(\?|$))", lambda port: str(int(port[0]) + 2 * index), target, count=1)
    if scheme == "rtsp":
        return re.sub(r"/?(?=\?|$)", f"-{index + 1}", target, count=1)
    if target in ("", "-") or is_address(target):
        return target
    if target.endswith("/") or path.is_dir() or not path.suffix:
        return f"{path}/{index + 1}/"
    return str(path.with_stem(f"{path.stem}.{index + 1}"))


def target_for(name: str, source: Source, max_frames: int | None = None, around_finds_s: float | None = None) -> Target:
    path = Path(name)
    suffix = "" if name.endswith("/") or path.is_dir() else path.suffix.lower()

    def video_output(path: Path) -> Output:
        from rsedge.outputs.video import VideoOutput

        return VideoOutput(path, source.fps, around_finds_s)

    if name and not suffix:
        if source.live or not source.paths:
            return target_for(str(path / "stream.mp4"), source, around_finds_s=around_finds_s)
        from rsedge.outputs.pictures import FolderOutput, mirrored_names

        names = mirrored_names(source.paths)
        return Target(path, lambda path, claim: FolderOutput(path, names, claim, video_output), True, names.values())
    if (kind := FORMATS.get(suffix)) is None:
        known = ", ".join(FORMATS)
        raise InputError(f"--out '{public_name(name)}' has no known suffix. Use {known}, or end a folder with /")
    if kind.is_picture and 1 not in (source.length, max_frames):
        raise InputError(f"{path} holds one picture, but the source has more. Use a folder, .mp4 or --max-frames 1")
    output = resolve_name(kind.output)
    if kind.takes_source:
        return Target(path, lambda path, claim: output(path, source))
    return Target(path, lambda path, claim: video_output(path) if suffix == ".mp4" else output(path))


def survey_targets(summary: str | None, crops: str | None, source: Source) -> list[Target]:
    targets = []
    if summary is not None:
        from rsedge.outputs.totals import SummaryOutput

        targets.append(Target(Path(summary), lambda path, claim: SummaryOutput(path, source)))
    if crops is not None:
        from rsedge.outputs.crops import CropsOutput

        targets.append(Target(Path(crops), CropsOutput, is_folder=True))
    return targets


def plan_files(
    targets: Sequence[Target], source: Source, *, other_inputs: Iterable[Path] = (), overwrite: bool = False
) -> tuple[Claim, list[Output]]:
    """The claim on the targets, and an output for each. None of them has touched the disk yet."""
    claim = Claim(
        [target.path for target in targets if not target.is_folder],
        folders={target.path: target.names for target in targets if target.is_folder},
        inputs=(*source.paths, *other_inputs),
        overwrite=overwrite,
        live=not source.is_repeatable,
    )
    return claim, [target.make(claim.paths[target.path], claim) for target in targets]
