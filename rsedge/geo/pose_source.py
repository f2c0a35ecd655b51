"""What subtitles, photo tags, an autopilot, KLV and a table have in common."""

from collections.abc import Mapping
from typing import Protocol, runtime_checkable

from rsedge.imaging.frames import Frame


class NoPoseError(Exception):
    """This frame has no pose, though others may. The message is a sentence that gives the reason."""


@runtime_checkable
class PoseSource(Protocol):
    """Says where the camera was for each frame. Whoever opened it closes it."""

    @property
    def description(self) -> str:
        """A plural subject for messages: 'The subtitles in a.srt'."""

    def fields_at(self, frame: Frame) -> Mapping[str, float]:
        """Those of `Pose`'s fields that this source records, at the frame's moment. The user's `Camera` adds the rest.

        Raises `NoPoseError` for a moment that is not covered, and `InputError` for a file that has no poses at all.
        """

    def close(self) -> None:
        """Safe to call twice."""
