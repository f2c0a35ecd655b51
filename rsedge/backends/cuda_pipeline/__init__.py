"""Letterbox, network and NMS on a GPU: one upload, one stream and one small download for each frame."""

from rsedge.backends.cuda_pipeline.pipeline import CudaPipeline

__all__ = ["CudaPipeline"]
