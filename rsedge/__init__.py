"""Find small, densely packed objects in aerial imagery, in real time."""

import importlib
import logging
from typing import TYPE_CHECKING

from rsedge.version import __version__

if TYPE_CHECKING:
    from rsedge.errors import RsedgeError
    from rsedge.geo.pose import Pose
    from rsedge.imaging.frames import Frame
    from rsedge.ops.nms import soft_nms
    from rsedge.outputs.result import Result
    from rsedge.runtime import Runtime, Stream
    from rsedge.structures.detections import Detections

__all__ = ["Detections", "Frame", "Pose", "Result", "RsedgeError", "Runtime", "Stream", "__version__", "soft_nms"]

# Imported on first use, so that a command pays only for the libraries that it needs.
_MODULES = {
    "Detections": "rsedge.structures.detections",
    "Frame": "rsedge.imaging.frames",
    "Pose": "rsedge.geo.pose",
    "Result": "rsedge.outputs.result",
    "RsedgeError": "rsedge.errors",
    "Runtime": "rsedge.runtime",
    "Stream": "rsedge.runtime",
    "soft_nms": "rsedge.ops.nms",
}

logging.getLogger(__name__).addHandler(logging.NullHandler())


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'rsedge' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
