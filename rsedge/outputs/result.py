"""What a frame becomes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from rsedge.imaging.frames import Frame
from rsedge.structures.detections import Detections
from rsedge.structures.pixels import Image

if TYPE_CHECKING:
    from rsedge.geo.view import GroundView
    from rsedge.survey.tally import Tally


@dataclass(frozen=True, eq=False)
class Result:
    frame: Frame
    detections: Detections
    class_names: tuple[str, ...]
    tiles: int = 0  # how many tiles the picture was cut into; 0 if it was seen whole
    imgsz: int = 0  # the length of its longer side as the network saw it
    view: "GroundView | None" = None  # how the picture lies on the ground, where that is known
    tally: "Tally | None" = None  # under tracking, the counts so far
    withdrawn: tuple[int, ...] = ()  # track ids that no longer count as objects, unless they appear again
    passes: int = 1  # of the network, whose detections were fused

    @property
    def image(self) -> Image:
        return self.frame.image

    @property
    def time(self) -> float:
        return self.frame.time

    def draw(self, longest_side: int | None = None) -> Image:
        """A BGR copy of the picture with the detections on it, shrunk first if it is larger than `longest_side`."""
        from rsedge.outputs.drawing import annotated_image

        return annotated_image(self, longest_side)
