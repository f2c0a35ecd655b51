"""TensorRT engines: building them and keeping them between runs."""

from rsedge.engines.builder import build_engine
from rsedge.engines.requirements import why_no_gpu
from rsedge.model.manifest import Profile

__all__ = ["Profile", "build_engine", "why_no_gpu"]
