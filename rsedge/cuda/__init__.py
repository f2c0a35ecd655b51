"""The CUDA context, device memory, and staging frames for the kernels. Nothing here needs TensorRT."""
