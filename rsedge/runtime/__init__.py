"""The detector that applications embed."""

from rsedge.runtime.runtime import Runtime
from rsedge.runtime.stream import Stream

__all__ = ["Runtime", "Stream"]
