"""A web page with the live picture, the counts, the latest finds and the state of the link."""

import base64
import logging
import secrets
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rsedge.outputs.crops import crop_jpeg
from rsedge.outputs.drawing import annotated_image, class_colour
from rsedge.outputs.page_server import PageServer
from rsedge.outputs.pictures import encode_image
from rsedge.outputs.result import Result
from rsedge.sources import Source
from rsedge.survey.plan import Line

logger = logging.getLogger(__name__)

_QUALITY_BY_SIDE = {"1920": 80, "1280": 78, "960": 72, "640": 65, "480": 55, "320": 45}
_RATE_WINDOW_S = 2.0
_LONG_POLL_S = 1.0
_MAX_FRAME_S = 1.0  # a longer gap in a clip is not waited out
_LINGER_S, _LINGER_UNSEEN_S = 30.0, 10.0
_FINDS, _FIND_SIDE, _MAX_ZONES = 6, 96, 24


class Page:
    """A picture is drawn when a viewer asks, so a slow one just sees fewer. A clip is held to its own speed."""

    def __init__(self, address: str, source: Source) -> None:
        self._source = source
        self._run = secrets.token_hex(8)
        self._changed = threading.Condition()
        self._result: Result | None = None
        self._arrivals: deque[float] = deque(maxlen=1024)
        self._finds: deque[dict[str, Any]] = deque(maxlen=_FINDS)
        self._newest_find = 0
        self._due = 0.0
        self._is_paused = False
        self._finished_at: float | None = None
        self._encoding = threading.Lock()
        self._jpegs: dict[str, tuple[Result, bytes]] = {}
        self._server = PageServer(address, self)
        self.url = self._server.url
        audience = "" if self._server.is_private else ", with no login, to everyone who can reach that address"
        logger.info("Serving the live picture at %s%s", self.url, audience)

    def write(self, result: Result) -> None:
        if not self._source.live and self._result is not None:
            self._wait_for_turn(result.time - self._result.time)
        new_finds = self._new_finds(result)
        with self._changed:
            kept = [find for find in self._finds if find["track"] not in result.withdrawn]
            self._result, self._finds = result, deque([*kept, *new_finds], maxlen=_FINDS)
            self._arrivals.append(time.monotonic())
            self._changed.notify_all()

    def finish(self) -> None:
        """The source has ended, and the totals stand."""
        self._finished_at = time.monotonic()

    def linger(self, is_stopped: Callable[[], bool], *, until_stopped: bool) -> None:
        """Wait while the finished page may be wanted. An open one keeps its totals by itself."""
        if self._finished_at is None:
            return
        if until_stopped:
            logger.info("The totals stay at %s until you press Ctrl-C", self.url)
        while not is_stopped():
            asked_at = self._server.asked_at
            end = max(self._finished_at, asked_at or 0) + (_LINGER_UNSEEN_S if asked_at is None else _LINGER_S)
            if not until_stopped and time.monotonic() > end:
                return
            time.sleep(0.1)

    def close(self) -> None:
        self._server.close()

    def set_paused(self, paused: bool) -> None:
        with self._changed:
            self._is_paused = paused and not self._source.live
            self._changed.notify_all()

    def status(self) -> dict[str, Any]:
        with self._changed:
            result, now = self._result, time.monotonic()
            recent = [arrival for arrival in self._arrivals if now - arrival < _RATE_WINDOW_S]
            age_s = round(now - self._arrivals[-1], 2) if self._arrivals else None
        source, tally = self._source, result.tally if result else None
        names = result.class_names if result else ()
        in_view = Counter(names[class_id] for class_id in result.detections.class_ids.tolist()) if result else {}
        marks = list(tally.totals())[:_MAX_ZONES] if tally else []
        return {
            "run": self._run,
            "state": "finished" if self._finished_at else "paused" if self._is_paused else "running",
            "source": source.name,
            "link": source.link,
            "recorded": not source.live,
            "frame": result and result.frame.index,
            "frames": source.length,
            "time": result and round(result.time, 1),
            "age_s": age_s,
            "fps": round((len(recent) - 1) / (now - recent[0]), 1) if len(recent) > 1 else 0.0,
            "dropped": source.dropped,
            "truncated": bool(result and result.detections.truncated),
            "counts": _rows(in_view, names),
            "seen": tally and _rows(tally.distinct, names),
            "zones": [
                {"name": mark.name, "inside": a, "distinct": b} for mark, a, b in marks if not isinstance(mark, Line)
            ],
            "lines": [
                {"name": mark.name, "forward": a, "backward": b} for mark, a, b in marks if isinstance(mark, Line)
            ],
        }

    def finds(self) -> list[dict[str, Any]]:
        with self._changed:
            return list(reversed(self._finds))

    def picture(self, seen: str, side: str) -> tuple[bytes, dict[str, str]] | None:
        """The JPEG of a frame other than number `seen`, if one comes soon, and headers that say how old it is."""
        asked_at, side = time.monotonic(), side if side in _QUALITY_BY_SIDE else "1920"
        with self._changed:
            self._changed.wait_for(lambda: self._result and str(self._result.frame.index) != seen, _LONG_POLL_S)
            if (result := self._result) is None or str(result.frame.index) == seen:
                return None
            arrived_at = self._arrivals[-1]
        with self._encoding:
            if side not in self._jpegs or self._jpegs[side][0] is not result:
                image = annotated_image(result, int(side))
                self._jpegs[side] = result, encode_image(image, ".jpg", _QUALITY_BY_SIDE[side])
            jpeg, now = self._jpegs[side][1], time.monotonic()
        times = {"X-Waited-Ms": f"{1000 * (now - asked_at):.0f}", "X-Age-Ms": f"{1000 * (now - arrived_at):.0f}"}
        return jpeg, {"X-Frame": str(result.frame.index), "X-Run": self._run, **times}

    def _wait_for_turn(self, seconds: float) -> None:
        self._due = max(self._due + min(max(seconds, 0), _MAX_FRAME_S), time.monotonic() - 0.1)
        with self._changed:
            while not self._source.closed and ((left := self._due - time.monotonic()) > 0 or self._is_paused):
                self._changed.wait(0.1 if self._is_paused else min(left, 0.1))

    def _new_finds(self, result: Result) -> list[dict[str, Any]]:
        """The newest objects, once the picture's edge no longer cuts them."""
        found, frame = result.detections, result.frame
        if found.track_ids is None:
            return []
        margins = np.hstack([found.boxes[:, :2], (frame.width, frame.height) - found.boxes[:, 2:]])
        new = np.flatnonzero((found.track_ids > self._newest_find) & (margins > 2).all(axis=1))
        finds = []
        for each in found[new[np.argsort(found.track_ids[new])[-_FINDS:]]]:
            self._newest_find = each.track_id
            crop = base64.b64encode(crop_jpeg(frame, each.box, _FIND_SIDE, 70)).decode()
            name = result.class_names[each.class_id]
            finds.append({"track": each.track_id, "class": name, "lat_lon": each.lat_lon, "jpeg": crop})
        return finds


def _rows(counts: Mapping[str, int], names: tuple[str, ...]) -> list[dict[str, Any]]:
    """In the classes' own order, so that rows do not jump about."""
    return [
        {"class": name, "count": counts[name], "rgb": class_colour(names.index(name))}
        for name in sorted(counts, key=names.index)
    ]
