"""`rsedge pick`: look through the files once, and read only the chosen frames again."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count as count_from
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from rsedge.datasets import Dataset, Sample
from rsedge.datasets.tree import fold
from rsedge.datasets.writing import COCO_FILE, YOLO_FILES, as_coco, as_yolo
from rsedge.errors import InputError
from rsedge.imaging.bands import Bands
from rsedge.imaging.frames import Frame
from rsedge.imaging.images import read_header
from rsedge.imaging.orientation import Orientation
from rsedge.outputs.pictures import PICTURE_SUFFIXES, encode_image
from rsedge.picking.selection import Appraisal, appraise, choose
from rsedge.runtime import Runtime
from rsedge.sources.files import Files
from rsedge.sources.finding import find_files
from rsedge.structures.boxes import areas
from rsedge.structures.detections import Detections
from rsedge.util.claims import Claim
from rsedge.util.files import write_atomically
from rsedge.util.progress import ProgressFn, no_progress

logger = logging.getLogger(__name__)

_FRAMES_A_SECOND = 2  # that are looked at in a long video: those between them show nothing new
_CANDIDATES_FOR_EACH = 10  # a short video is looked at more closely, to have this many frames for each one picked
_LOWEST_SCORE = 0.2  # of the threshold
_JPEG_QUALITY = 95
_FOLDERS = ("images", "labels", "annotations")


@dataclass(frozen=True, eq=False)
class Picked:
    samples: list[Sample]  # as they were written, the most useful first
    considered: int
    problems: list[str]  # input that could not be read


class _Problems(list[str]):
    def skip(self, problem: object) -> None:
        self.append(str(problem))
        logger.warning("%s", problem)


class _Candidate(NamedTuple):
    file: Path
    number: int  # of the frame in its file
    found: Detections  # those that reach the threshold
    appraisal: Appraisal


def pick_frames(
    runtime: Runtime,
    sources: Sequence[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    count: int = 200,
    *,
    label_format: Literal["yolo", "coco"] = "yolo",
    labelled: Dataset | None = None,
    overwrite: bool = False,
    report: ProgressFn = no_progress,
) -> Picked:
    """Write the `count` frames most worth labelling, with the runtime's detections as their labels.

    Frames like those of `labelled` are avoided. The runtime's threshold is lowered while this runs.
    """
    if count < 1:
        raise InputError(f"--count is {count}. Give 1 or more")
    out, conf = Path(out), runtime.conf
    problems = _Problems()
    files = list(
        {file.resolve(): file for source in sources for file in find_files(os.fspath(source), problems.skip)}.values()
    )
    known = [sample.path for sample in labelled.split("all")] if labelled else []
    earlier = [
        *YOLO_FILES,
        COCO_FILE,
        *(p.relative_to(out) for name in _FOLDERS for p in (out / name).rglob("[!.]*") if p.is_file()),
    ]
    claim = Claim([], folders={out: list(dict.fromkeys(earlier))}, inputs=[*files, *known], overwrite=overwrite)
    try:
        runtime.conf = _LOWEST_SCORE * conf
        seen = list(_candidates(runtime, known, conf, count, problems, report))
        known_files = {file.resolve() for file in known}
        fresh = [file for file in files if file.resolve() not in known_files]
        candidates = list(_candidates(runtime, fresh, conf, count, problems, report))
    finally:
        runtime.conf = conf
    if not candidates:
        raise InputError("There is nothing to pick from: every frame is unreadable, or is in --data already")
    if len(candidates) < count:
        logger.warning("There are only %d frames, so all are taken", len(candidates))
    order = choose([each.appraisal for each in (*seen, *candidates)], count, len(seen))
    chosen = [candidates[index - len(seen)] for index in order]

    def write(name: Path, content: bytes) -> None:
        with claim.member(out / name):
            write_atomically(out / name, content)

    samples: dict[tuple[Path, int], Sample] = {}
    with claim:
        claim.clear()
        for candidate, sample, content in _pictures(chosen, files, runtime.bands):
            write(sample.path, content)
            samples[candidate.file, candidate.number] = sample
            report("Writing frames", len(samples), len(chosen))
        in_order = [samples[each.file, each.number] for each in chosen]
        for name, text in (as_coco if label_format == "coco" else as_yolo)(in_order, runtime.class_names).items():
            write(name, text.encode())
    return Picked([replace(sample, path=out / sample.path) for sample in in_order], len(candidates), problems)


def _candidates(
    runtime: Runtime, files: list[Path], conf: float, count: int, problems: _Problems, report: ProgressFn
) -> Iterator[_Candidate]:
    def frames() -> Iterator[Frame]:
        for done, file in enumerate(files):
            try:
                with Files(file.name, [file], runtime.bands) as source:
                    wanted = _CANDIDATES_FOR_EACH * count / len(files)
                    step = max(
                        1, int(min((source.fps or 1) / _FRAMES_A_SECOND, (source.length or 0) / wanted or np.inf))
                    )
                    for frame in source:
                        report("Looking at frames", done + min(frame.index / (source.length or np.inf), 1), len(files))
                        if frame.index % step == 0:
                            yield replace(frame, source=str(file))
                    problems.extend(source.problems)  # it has said so itself
            except (InputError, OSError) as error:
                if len(files) == 1:
                    raise
                problems.skip(error)

    for result in runtime.detect_frames(frames(), on_error=problems.skip):
        frame, found = result.frame, result.detections
        if frame.image.shape[:2] != (frame.height, frame.width):
            problems.skip(f"{frame.source} is too large to label as one picture. Cut it into pieces")
            continue
        appraisal = appraise(frame.image, (frame.height, frame.width), found, max(conf, 1e-3), len(runtime.class_names))
        yield _Candidate(
            Path(frame.source), frame.index, found.select((found.scores >= conf) & (areas(found.boxes) >= 1)), appraisal
        )


def _pictures(
    chosen: list[_Candidate], files: list[Path], bands: Bands | None
) -> Iterator[tuple[_Candidate, Sample, bytes]]:
    by_file: dict[Path, dict[int, _Candidate]] = defaultdict(dict)
    for candidate in chosen:
        by_file[candidate.file][candidate.number] = candidate
    stems = _stems(files)
    for file, wanted in by_file.items():
        with Files(file.name, [file], bands) as source:
            for frame in (frame for frame in source if frame.index in wanted):
                candidate = wanted.pop(frame.index)
                # A photo is copied, which keeps its tags, unless labelling tools might see other pixels than rsedge.
                is_plain = frame.still and file.suffix.lower() in PICTURE_SUFFIXES and bands is None
                if is_plain and read_header(file).orientation == Orientation():
                    suffix, content = file.suffix.lower(), file.read_bytes()
                else:
                    suffix, content = ".jpg", encode_image(frame.image, ".jpg", _JPEG_QUALITY)
                number = "" if frame.still and not frame.index else f"_{frame.index:06}"
                boxes, class_ids = candidate.found.boxes, candidate.found.class_ids
                name = Path("images", f"{stems[file]}{number}{suffix}")
                yield (
                    candidate,
                    Sample(
                        name, frame.width, frame.height, boxes, class_ids, np.zeros(len(boxes), np.bool_), boxes[:0]
                    ),
                    content,
                )
                if not wanted:
                    break
        if wanted:
            raise InputError(f"{file} changed while it was being read. Run this again")


def _stems(files: list[Path]) -> dict[Path, str]:
    """Names with as many folders in them as it takes to keep flights apart, fit for a URL and any file system."""
    folders = {file.absolute().parent.parts[::-1] for file in files}
    depth = next(n for n in count_from() if len({folder[:n] for folder in folders}) == len(folders))
    stems, counts = {}, defaultdict[str, int](int)
    for file in files:
        parts = file.absolute().with_suffix("").parts[-depth - 1 :]
        stem = re.sub(r"[^\w-]+", "_", "_".join(parts))[-60:]
        counts[fold(stem)] += 1
        stems[file] = stem if counts[fold(stem)] == 1 else f"{stem}+{counts[fold(stem)]}"
    return stems
