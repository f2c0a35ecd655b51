"""Telling YOLO's polygons from boxes that are followed by key points, a score or a track id.

Both are a class and an even count of numbers, and a box that is read as a polygon is wrong without a sign. One line
may be either, so all the lines of a data set vote.
"""

from collections.abc import Sequence

from rsedge.datasets.labels import Entry, Problems

_MIN_TRIANGLES = 3  # nobody outlines this many objects with triangles and none with more corners
_KEY_POINT_REACH = 0.75  # from the centre of a box, in its sides


def refuse_extra_columns(entries: list[Entry], problems: Problems) -> None:
    lines = [(entry, label) for entry in entries for label in entry.labels if label.points]
    doubtful = [(entry, label) for entry, label in lines if _is_box_and_more(label.points)]
    if len(lines) >= _MIN_TRIANGLES and all(len(label.points) == 6 for _, label in lines):
        doubtful = lines
    if 2 * len(doubtful) > len(lines):
        entry, label = doubtful[0]
        message = (
            f"{len(doubtful)} lines look like a box followed by key points, a score or a track id, and not like a "
            "polygon; keep only their first five columns"
        )
        problems.add(entry.label_file or entry.image, label.where, message, fatal=True)


def _is_box_and_more(values: Sequence[float]) -> bool:
    (x, y, width, height), more = values[:4], values[4:]
    if width <= 0 or height <= 0 or _is_parallelogram(values):
        return False
    if len(more) == 2 and any(value.is_integer() for value in more):  # a track id
        return True
    if len(more) % 3 == 0 and all(visibility in (0, 1, 2) for visibility in more[2::3]):
        return True

    def reach(point_x: float, point_y: float) -> float:
        return max(abs(point_x - x) / width, abs(point_y - y) / height)

    # Key points lie in their box, while its width and height, taken for a corner, lie far from it.
    for step, end in ((step, end) for step in (2, 3) for end in range(len(more), max(len(more) - 3, 0), -1)):
        if end % step == 0:
            points = zip(more[0:end:step], more[1:end:step], strict=True)
            farthest = max((reach(*point) for point in points if any(point)), default=0)  # 0, 0 is an unseen one
            if farthest <= _KEY_POINT_REACH and reach(width, height) > max(0.5, 1.5 * farthest):
                return True
    return False


def _is_parallelogram(values: Sequence[float]) -> bool:
    """As an oriented box is, in fractions of any image."""
    return len(values) == 8 and all(abs(a + c - b - d) < 1e-3 for a, b, c, d in (values[0::2], values[1::2]))
