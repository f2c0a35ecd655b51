"""TensorRT engines: building them, checking them, keeping them between runs, and running them."""

from rsedge.engines.builder import build_engine
from rsedge.model.manifest import Profile

__all__ = ["Profile", "build_engine"]
