"""Where a flight went, what ground it saw, and a mosaic of that ground, for the report's map."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from rsedge.geo.earth import LocalPlane
from rsedge.imaging.frames import Frame
from rsedge.outputs.pictures import encode_image
from rsedge.outputs.result import Result
from rsedge.tracking.camera_motion import Homography, moved

_LOOK_S = 0.2  # how often a video's view is looked at
_NEW_GROUND = 0.03  # the share of a view that must be new for it to join the mosaic, at first
_MAX_PIECES, _MAX_PATH_POINTS = 300, 4000
_PIECE_SIDE, _FIRST_PIECE_SIDE, _MOSAIC_SIDE = 960, 2400, 2400


@dataclass(frozen=True, eq=False)
class Piece:
    jpeg: bytes
    to_plane: Homography  # from the small copy's pixels
    outline: NDArray[np.float64]  # in the plane


@dataclass(eq=False)
class Coverage:
    """Its plane is metres east and south of the first position or, without positions, the first frame's pixels."""

    plane: LocalPlane | None = None
    area: Any = field(default_factory=shapely.Polygon)
    paths: list[list[list[float]]] = field(default_factory=list)  # the camera's: one for each video, or all the photos
    pieces: list[Piece] = field(default_factory=list)
    first_to_plane: Homography | None = None  # from the first frame's pixels
    _pictured: Any = field(default_factory=shapely.Polygon)
    _new_ground: float = _NEW_GROUND
    _looked_at: tuple[str, float] | None = None

    def from_lat_lon(self, lat_lon: Any) -> NDArray[np.float64]:
        assert self.plane is not None
        return self.plane.to_metres(np.array(lat_lon, np.float64).reshape(-1, 2)) * (1, -1)

    def from_pixels(self, result: Result) -> Homography | None:
        """For a source without positions."""
        if result.tally is None:
            return np.eye(3) if self._looked_at in (None, (result.frame.source, result.time)) else None
        return None if result.tally.from_first is None else np.linalg.inv(result.tally.from_first)

    def add(self, result: Result) -> None:
        frame, view, before = result.frame, result.view, self._looked_at
        if before and before[0] == frame.source and 0 <= frame.time - before[1] < _LOOK_S:
            return
        if self.plane is None and view is not None and view.plane is not None:
            vars(self).update(vars(Coverage(view.plane)))
        to_plane, outline = self._footprint(result)
        if result.tally is not None or before is None:
            self._looked_at = frame.source, frame.time
        if view is not None and view.pose is not None and view.plane is not None:
            self._extend_path(view.plane.origin, is_new=not frame.still and (before or "")[:1] != (frame.source,))
        if to_plane is None or not outline.area > 0:
            return
        if self.first_to_plane is None and result.tally is not None and result.tally.from_first is not None:
            self.first_to_plane = to_plane @ result.tally.from_first
        self.area = _joined(self.area, outline)
        if self._is_new(outline):
            self._add_piece(frame, to_plane, outline)

    def _footprint(self, result: Result) -> tuple[Homography | None, Any]:
        frame, view = result.frame, result.view
        if self.plane is not None:
            if view is None or (east_north := view.homography(self.plane)) is None:
                return None, None
            corners = self.from_lat_lon(view.seen_grid[1])
            return np.diag([1.0, -1, 1]) @ east_north, shapely.MultiPoint(corners).convex_hull
        if (to_plane := self.from_pixels(result)) is None:
            return None, None
        corners = moved(np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (frame.width, frame.height), to_plane)
        # The steps of an oblique flight add up to a view that reaches the first frame's horizon.
        if not np.ptp(corners, axis=0).max() < 4 * max(frame.width, frame.height):
            return None, None
        return to_plane, shapely.MultiPoint(corners).convex_hull

    def _extend_path(self, lat_lon: tuple[float, float], *, is_new: bool) -> None:
        if is_new or not self.paths:
            self.paths.append([])
        self.paths[-1].append(self.from_lat_lon(lat_lon)[0].round(1).tolist())
        if len(self.paths[-1]) > _MAX_PATH_POINTS:
            self.paths[-1] = shapely.get_coordinates(shapely.LineString(self.paths[-1]).simplify(1)).tolist()
            self.paths[-1] = self.paths[-1][:: 1 + len(self.paths[-1]) // (_MAX_PATH_POINTS // 2)]

    def _add_piece(self, frame: Frame, to_plane: Homography, outline: Any) -> None:
        scale = min(1, (_PIECE_SIDE if self.pieces else _FIRST_PIECE_SIDE) / max(frame.width, frame.height))
        size = max(1, round(frame.width * scale)), max(1, round(frame.height * scale))
        jpeg = encode_image(np.asarray(cv2.resize(frame.image, size, interpolation=cv2.INTER_AREA)), ".jpg", 85)
        from_small = np.diag([frame.width / size[0], frame.height / size[1], 1])
        self.pieces = [*self.pieces, Piece(jpeg, to_plane @ from_small, shapely.get_coordinates(outline))]
        self._pictured = _joined(self._pictured, outline)
        if len(self.pieces) > _MAX_PIECES:
            self._thin_pieces()

    def _thin_pieces(self) -> None:
        """Keep those that add the most ground. A very long flight is left with gaps."""
        self._new_ground, self._pictured, kept = min(3 * self._new_ground, 0.9), shapely.Polygon(), []
        for piece in self.pieces:
            if self._is_new(outline := shapely.Polygon(piece.outline)):
                self._pictured = _joined(self._pictured, outline)
                kept.append(piece)
        self.pieces = kept[::2] if len(kept) > _MAX_PIECES and self._new_ground == 0.9 else kept

    def _is_new(self, outline: Any) -> bool:
        return outline.difference(self._pictured).area > self._new_ground * outline.area


def _joined(area: Any, outline: Any) -> Any:
    return area.union(outline).simplify(outline.length / 2000).buffer(0)


def mosaic(pieces: list[Piece], encode: Callable[[NDArray[Any]], str]) -> dict[str, Any] | None:
    """A picture of the ground, and its bounds. Each place comes from the piece that has it furthest from its edges."""
    if not pieces:
        return None
    points = np.concatenate([piece.outline for piece in pieces])
    low, span = points.min(axis=0), np.ptp(points, axis=0)
    scale = _MOSAIC_SIDE / span.max()
    width, height = np.maximum(np.ceil(span * scale).astype(int), 1)
    image, depth = np.zeros((height, width, 3), np.uint8), np.zeros((height, width), np.float32)
    for piece in pieces:
        outline = (piece.outline - low) * scale
        (left, top), size = outline.min(axis=0).astype(int), np.ptp(outline, axis=0).astype(int) + 1
        size, origin = np.minimum(size, (width - left, height - top)), low * scale + (left, top)
        if size.min() < 2:
            continue
        # OpenCV has pixel centres at whole numbers.
        to_window = np.array([(scale, 0, -origin[0] - 0.5), (0, scale, -origin[1] - 0.5), (0, 0, 1)]) @ piece.to_plane
        source = np.asarray(cv2.imdecode(np.frombuffer(piece.jpeg, np.uint8), cv2.IMREAD_COLOR))
        if (shrink := source.shape[1] / size.max()) > 2:
            source = cv2.GaussianBlur(source, (0, 0), shrink / 3)
        warp = to_window @ np.array([(1, 0, 0.5), (0, 1, 0.5), (0, 0, 1)])
        warped = cv2.warpPerspective(source, warp, size.tolist(), borderMode=cv2.BORDER_REPLICATE)
        inside = np.zeros(size[::-1] + 2, np.uint8)
        cv2.fillConvexPoly(inside, np.rint(outline - (left, top) + 0.5).astype(np.int32), (1,))
        own = cv2.distanceTransform(cv2.copyMakeBorder(inside[1:-1, 1:-1], 1, 1, 1, 1, 0), cv2.DIST_L1, 3)[1:-1, 1:-1]
        window = slice(top, top + size[1]), slice(left, left + size[0])
        np.copyto(image[window], warped, where=(own > depth[window])[..., None])
        np.maximum(depth[window], own, out=depth[window])
    image[depth == 0] = 40, 33, 27  # the map's own background
    return {"image": encode(image), "bounds": [*low.tolist(), float(width / scale), float(height / scale)]}
