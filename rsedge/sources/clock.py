"""Relating a stream's timestamps to this machine's clock."""

import statistics
from collections import deque

_MAX_DRIFT = 1e-3  # of one clock against the other; crystals stay within a tenth of this
_JUMP_S = 2.0


class StreamClock:
    """Takes the frame that came quickest as having come at once, and measures the others against it."""

    def __init__(self) -> None:
        self._offset: float | None = None
        self._last = 0.0

    def lag(self, stream_time: float | None, now: float) -> float:
        """How long ago the frame stamped `stream_time` would have arrived if nothing had held it up."""
        if stream_time is None:
            return 0.0
        step, self._last = stream_time - self._last, stream_time
        if self._offset is None or abs(step) > _JUMP_S or step == 0:
            self._offset = now - stream_time
        else:
            self._offset = min(self._offset + _MAX_DRIFT * step, now - stream_time)
        return now - stream_time - self._offset

    def forgive(self) -> None:
        """Take the next frame as punctual."""
        self._offset = None


class Hold:
    """How long FFmpeg keeps a frame that has arrived: for `frames` more, to see where it ends, and in the decoder."""

    def __init__(self, frames: int) -> None:
        self._frames = frames
        self._steps: deque[float] = deque(maxlen=9)
        self._last_decoded: float | None = None
        self._newest = 0.0

    def note(self, decoded_at: float | None, shown_at: float) -> None:
        """The two timestamps of the packet that goes into the decoder."""
        if decoded_at is not None and self._last_decoded is not None and 0 < decoded_at - self._last_decoded < _JUMP_S:
            self._steps.append(decoded_at - self._last_decoded)
        self._last_decoded = decoded_at
        self._newest = shown_at if not 0 < self._newest - shown_at < _JUMP_S else self._newest

    def of(self, shown_at: float | None) -> float:
        in_decoder = 0 if shown_at is None or not 0 < self._newest - shown_at < _JUMP_S else self._newest - shown_at
        return in_decoder + (self._frames * statistics.median(self._steps) if self._steps else 0)
