"""The CPU runner."""

from rsedge.backends.openvino.runner import OpenVinoRunner

__all__ = ["OpenVinoRunner"]
