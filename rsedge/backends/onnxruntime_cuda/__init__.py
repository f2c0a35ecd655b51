"""The GPU runner that needs no engine."""

from rsedge.backends.onnxruntime_cuda.library import require_cuda_provider
from rsedge.backends.onnxruntime_cuda.runner import OrtCudaRunner

__all__ = ["OrtCudaRunner", "require_cuda_provider"]
