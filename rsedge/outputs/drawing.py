"""Annotated pictures that stay readable with hundreds of small boxes: thin outlines, a legend, and few labels."""

from typing import TYPE_CHECKING, Protocol

import av
import cv2
import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import ColorRange, Colorspace
from numpy.typing import NDArray

from rsedge.imaging.frames import Frame
from rsedge.outputs.canvas import Canvas, Rgb, YuvMatrix
from rsedge.outputs.lettering import legible_name
from rsedge.sources.decoding import planes_of
from rsedge.structures.detections import Detections
from rsedge.structures.pixels import Image, Yuv420

if TYPE_CHECKING:
    from rsedge.geo.view import GroundView
    from rsedge.survey.tally import Tally

# Light enough for black text, and unlike asphalt, fields and water.
_PALETTE: tuple[Rgb, ...] = (
    *((255, 96, 255), (0, 229, 255), (255, 150, 30), (255, 105, 105), (150, 160, 255), (255, 255, 255)),
    *((255, 185, 215), (0, 255, 170), (255, 232, 0), (90, 255, 40), (205, 135, 255), (225, 200, 140)),
)
_LABEL_ALL_UP_TO = 20
_MAX_LABELS = 60
_LEGEND_ROWS = 12


class Drawable(Protocol):
    """The parts of a `Result` that are drawn."""

    @property
    def frame(self) -> Frame: ...

    @property
    def detections(self) -> Detections: ...

    @property
    def class_names(self) -> tuple[str, ...]: ...

    @property
    def view(self) -> "GroundView | None": ...

    @property
    def tally(self) -> "Tally | None": ...


def class_colour(class_id: int) -> Rgb:
    return _PALETTE[class_id % len(_PALETTE)]


def annotated_image(result: Drawable, longest_side: int | None = None) -> Image:
    """A BGR copy with the detections on it, shrunk first if it is larger than `longest_side`."""
    image = result.frame.image
    height, width = image.shape[:2] if result.frame.pixel_aspect == 1 else result.frame.display_hw
    if longest_side and max(height, width) > longest_side:
        scale = longest_side / max(height, width)
        image = _resized(image, max(1, round(height * scale)), max(1, round(width * scale)))
    else:
        image = _resized(image, height, width).copy()
    _draw(Canvas([image]), result, (0, 0, image.shape[1], image.shape[0]))
    return image


def annotated_frame(result: Drawable, hw: tuple[int, int]) -> VideoFrame:
    """A 4:2:0 frame of even size `hw` for an encoder. A picture of another shape gets black bars."""
    pixels = result.frame.host_pixels
    matrix = YuvMatrix(pixels.bt709, pixels.full_range) if isinstance(pixels, Yuv420) else YuvMatrix()
    frame = av.VideoFrame(hw[1], hw[0], "yuv420p")
    frame.colorspace = Colorspace.ITU709 if matrix.bt709 else Colorspace.ITU601
    frame.color_range = ColorRange.JPEG if matrix.full_range else ColorRange.MPEG
    shown_hw = result.frame.display_hw
    scale = min(hw[0] / shown_hw[0], hw[1] / shown_hw[1])
    height, width = (max(2, 2 * round(side * scale / 2)) for side in shown_hw)
    top, left = (hw[0] - height) // 4 * 2, (hw[1] - width) // 4 * 2
    planes = planes_of(frame)
    pictures = _yuv_planes(result, height, width)
    for plane, picture, black, shrink in zip(planes, pictures, matrix.of((0, 0, 0)), (1, 2, 2), strict=True):
        if (height, width) != hw:
            plane[:] = round(black)
        plane[top // shrink :, left // shrink :][: picture.shape[0], : picture.shape[1]] = picture
    _draw(Canvas(planes, matrix), result, (left, top, width, height))
    return frame


def _yuv_planes(result: Drawable, height: int, width: int) -> list[Image]:
    pixels, half = result.frame.host_pixels, (height // 2, width // 2)
    if isinstance(pixels, Yuv420):
        return [_resized(pixels.y, height, width), _resized(pixels.u, *half), _resized(pixels.v, *half)]
    packed = np.asarray(cv2.cvtColor(_resized(result.frame.image, height, width), cv2.COLOR_BGR2YUV_I420), np.uint8)
    return [packed[:height], *packed[height:].reshape(2, *half)]


def _resized(image: Image, height: int, width: int) -> Image:
    if image.shape[:2] == (height, width):
        return image
    method = cv2.INTER_AREA if image.shape[0] > 2 * height else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image, (width, height), interpolation=method))


def _draw(canvas: Canvas, result: Drawable, window_xywh: tuple[int, int, int, int]) -> None:
    """Annotate a picture that fills the window."""
    text_height = 2 * max(8, round(max(canvas.height, canvas.width) / 180))
    _draw_detections(canvas, result, window_xywh, text_height)
    if result.tally and (result.tally.zone_counts or result.tally.line_counts):
        from rsedge.outputs.zone_drawing import Window, draw_zones

        window = Window((result.frame.width, result.frame.height), window_xywh)
        draw_zones(canvas, result.tally, result.view, window, 2 * max(6, round(canvas.width / 100)))


def _draw_detections(
    canvas: Canvas, result: Drawable, window_xywh: tuple[int, int, int, int], text_height: int
) -> None:
    found, grid = result.detections, canvas.grid
    if not len(found):
        return
    left, top, width, height = window_xywh
    placed = found.boxes * ([width / result.frame.width, height / result.frame.height] * 2) + [left, top] * 2
    boxes = (np.rint(placed / grid) * grid).astype(np.int32)
    side = max(canvas.height, canvas.width)
    typical_box = float((boxes[:, 2:] - boxes[:, :2]).mean())
    thickness = grid * max(1, round(min(max(2, side / 900), typical_box / 10) / grid))
    counts = np.bincount(found.class_ids)
    for class_id in np.flatnonzero(counts).tolist():
        canvas.outline(boxes[found.class_ids == class_id], class_colour(class_id), thickness)
    _draw_labels(canvas, result, boxes, thickness, text_height)
    _draw_legend(canvas, result, counts, 2 * round(text_height * 0.7))


def _draw_labels(canvas: Canvas, result: Drawable, boxes: NDArray[np.int32], thickness: int, height: int) -> None:
    """In a crowd, only boxes as wide as their labels get one. No label covers another."""
    found = result.detections
    is_crowd = len(found) > _LABEL_ALL_UP_TO
    narrowest = is_crowd * height * (1.5 if found.track_ids is not None else 4)
    taken: list[tuple[int, int, int]] = []
    for index in np.flatnonzero(boxes[:, 2] - boxes[:, 0] >= narrowest)[:_MAX_LABELS].tolist():
        x1, y1, x2, _ = boxes[index].tolist()
        text, colour = _label_text(result, index, is_crowd), class_colour(int(found.class_ids[index]))
        width = canvas.label_width(text, colour, height)
        x, y = max(0, min(x1 - thickness, canvas.width - width)), max(0, y1 - height)
        overlaps = any(abs(y - top) < height and x < right and left < x + width for left, right, top in taken)
        if text and not overlaps and not (is_crowd and width > x2 - x1 + 2 * thickness):
            canvas.label(text, colour, height, x, y)
            taken.append((x, x + width, y))


def _label_text(result: Drawable, index: int, is_crowd: bool) -> str:
    found = result.detections
    class_id = int(found.class_ids[index])
    name = legible_name(result.class_names[class_id], class_id)
    if found.track_ids is None:
        return f"{name} {found.scores[index]:.2f}"
    track = f"#{found.track_ids[index]}" if found.track_ids[index] >= 0 else ""
    speed = f"{found.speed[index]:.1f} m/s" if found.speed is not None and found.speed[index] > 0 else ""
    return track if is_crowd else " ".join(filter(None, (name, track, speed)))


def _draw_legend(canvas: Canvas, result: Drawable, counts: NDArray[np.intp], height: int) -> None:
    rows = min(_LEGEND_ROWS, canvas.height // 2 // height)
    commonest = np.argsort(-counts, kind="stable")[: min(rows, np.count_nonzero(counts))]
    for row, class_id in enumerate(sorted(commonest.tolist())):
        name, colour = legible_name(result.class_names[class_id], class_id), class_colour(class_id)
        # Two patches, so that a new count does not render the name again.
        canvas.label(name, colour, height, 0, row * height)
        canvas.label(f"({counts[class_id]})", colour, height, canvas.label_width(name, colour, height), row * height)
