"""Synthetic data as files."""

from itertools import chain
from pathlib import Path

import cv2
import yaml

from rsedge.datasets.line_formats import NWPU_CLASSES
from rsedge.datasets.writing import yolo_lines
from rsedge.synthetic.scenes import FlyOver, render_scene
from rsedge.util.claims import Claim
from rsedge.util.files import atomic_path, write_atomically


def write_dataset(
    folder: str | Path, *, train: int = 16, val: int = 4, hw: tuple[int, int] = (640, 640), seed: int = 0
) -> Path:
    """Write so many scenes in YOLO form, under NWPU VHR-10's class names, and return the folder."""
    folder = Path(folder)
    sizes = {split: size for split, size in (("train", train), ("val", val)) if size}
    stems = [f"{split}/{index:05}" for split, size in sizes.items() for index in range(size)]
    pairs = [(Path(f"images/{stem}.jpg"), Path(f"labels/{stem}.txt")) for stem in stems]
    description = {**{split: f"images/{split}" for split in sizes}, "names": list(NWPU_CLASSES)}
    with Claim([folder / "data.yaml"], folders={folder: list(chain(*pairs))}) as claim:
        for scene_seed, names in enumerate(pairs, seed << 32):
            scene = render_scene(scene_seed, hw)
            image, labels = cv2.imencode(".jpg", scene.image)[1].tobytes(), yolo_lines(scene.boxes, scene.class_ids, hw)
            for name, content in zip(names, (image, labels.encode()), strict=True):
                with claim.member(folder / name):
                    write_atomically(folder / name, content)
        write_atomically(folder / "data.yaml", yaml.safe_dump(description).encode())
    return folder


def write_clip(
    path: str | Path,
    *,
    frames: int = 150,
    hw: tuple[int, int] = (720, 1280),
    objects: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> FlyOver:
    """Write a fly-over as H.264, whose sides must be even, and return it: it holds the truth."""
    import av

    claim = Claim([Path(path)], overwrite=overwrite)
    flight = FlyOver(seed, frames=frames, hw=hw, objects=objects)
    with claim, atomic_path(Path(path)) as scratch, av.open(str(scratch), "w") as container:
        stream = container.add_stream("h264", flight.fps, options={"preset": "veryfast", "crf": "20"})
        stream.codec_context.height, stream.codec_context.width = hw
        for picture in flight:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture.image, "bgr24")))
        container.mux(stream.encode())
    return flight
