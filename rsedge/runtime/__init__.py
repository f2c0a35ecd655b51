"""The detector that applications embed."""

from rsedge.runtime.runtime import Runtime

__all__ = ["Runtime"]
