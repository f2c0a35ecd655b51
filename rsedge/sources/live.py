"""A source that does not wait: it keeps the newest frame, counts the rest, and outlives its connections."""

import logging
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import NamedTuple, TypeAlias

import av

from rsedge.errors import InputError, RsedgeError
from rsedge.imaging.frames import Frame
from rsedge.sources.clock import StreamClock
from rsedge.sources.names import redact
from rsedge.sources.source import DecodedFrame, Link, Source, video_frame
from rsedge.util.newest import Newest

logger = logging.getLogger(__name__)

STALL_S = 3.0  # silence for this long is a lost link
OPEN_TIMEOUT_S = 4.0
_FIRST_PAUSE_S, _MAX_PAUSE_S = 0.1, 1.0
_CLOSE_WAIT_S = 0.5

# One connection's pictures, with None for each that it skipped undecoded. It raises when the link is lost, and
# returns only if the stream has ended for good.
Connection: TypeAlias = Generator[DecodedFrame | None, None, None]


class _Capture(NamedTuple):
    number: int
    monotonic: float
    picture: DecodedFrame


class LiveSource(Source):
    """Reads in a thread of its own. Once a frame has come, it reconnects for ever.

    Before that, it gives up after `patience_s`, or at once on an `InputError`, since the address is probably wrong.
    """

    live = True

    def __init__(self, name: str, connect: Callable[[], Connection], *, patience_s: float = 5.0) -> None:
        super().__init__(name)
        self._connect = connect
        self._give_up_at = time.monotonic() + patience_s
        self._newest: Newest[_Capture] = Newest()
        self._link: Link = "connecting"
        self._count = 0
        self._last_arrival = 0.0
        self._failure: Exception | None = None
        self._reader = threading.Thread(target=self._run, name="rsedge-live", daemon=True)
        self._reader.start()

    @property
    def link(self) -> Link:
        if self.closed:
            return "closed"
        # A driver can block a read past every time-out.
        stalled = self._link == "up" and time.monotonic() - self._last_arrival > STALL_S
        return "reconnecting" if stalled else self._link

    def __iter__(self) -> Iterator[Frame]:
        origin, expected = None, 0
        while not self.closed and (capture := self._newest.take()):
            origin = origin or (capture.number, capture.monotonic)
            index = capture.number - origin[0]
            self.dropped += index - expected
            expected = index + 1
            captured_at = time.time() - (time.monotonic() - capture.monotonic)
            yield video_frame(index, capture.monotonic - origin[1], self.name, capture.picture, captured_at)
        if self._failure and not self.closed:
            raise self._failure

    def close(self) -> None:
        if self.closed:
            return
        super().close()
        self._newest.close()
        # A reader that waits on a silent peer lets go of it when its time-out comes.
        self._reader.join(_CLOSE_WAIT_S)

    def _run(self) -> None:
        try:
            self._read_through_outages()
        except Exception as error:
            self._failure = error
        finally:
            self._newest.close()

    def _read_through_outages(self) -> None:
        pause_s, said = _FIRST_PAUSE_S, set()
        while not self.closed:
            try:
                return self._read_connection()
            except (av.FFmpegError, OSError, RsedgeError) as error:
                # Only the words are kept: FFmpeg's exceptions hold the address, password and all.
                reason, is_mistake = _reason_for(error), isinstance(error, InputError)
            if self.closed:
                return
            if self._link == "up":
                self._link, pause_s = "reconnecting", _FIRST_PAUSE_S
                self.outages += 1
                logger.warning("Lost %s (%s). Reconnecting", self.name, reason)
            elif self._link == "connecting":
                if is_mistake:
                    raise InputError(reason)
                if time.monotonic() > self._give_up_at:
                    raise InputError(f"Cannot open {self.name}: {reason}. Check the address, and that the camera is on")
                if reason not in said:
                    logger.info("Waiting for %s (%s)", self.name, reason)
                    said.add(reason)
            self._newest.wait_closed(pause_s)
            pause_s = min(2 * pause_s, _MAX_PAUSE_S)

    def _read_connection(self) -> None:
        clock, captured = StreamClock(), 0.0
        with closing(self._connect()) as pictures:
            for picture in pictures:
                if self.closed:
                    return
                self._count += 1
                if picture is None:
                    continue
                now = time.monotonic()
                if self._link == "reconnecting":
                    logger.info("%s is back after %.1f s", self.name, now - self._last_arrival)
                self._last_arrival, self._link = now, "up"
                self.held_s = picture.held_s
                released = None if picture.time is None else picture.time + picture.held_s
                captured = max(captured, now - clock.lag(released, now) - picture.held_s)
                self._newest.put(_Capture(self._count, captured, picture))


def _reason_for(error: Exception) -> str:
    if isinstance(error, av.ExitError | TimeoutError):
        return "no picture is arriving"
    if isinstance(error, RsedgeError):
        return str(error)
    return redact(getattr(error, "strerror", None) or str(error))
