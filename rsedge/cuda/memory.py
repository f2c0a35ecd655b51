"""Buffers that grow to the largest job so far and are then reused. Use them only while their GPU is current."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsedge.cuda.context import import_pycuda

_ALIGNMENT = 256  # what TensorRT asks of a tensor's address


def aligned(nbytes: int) -> int:
    return -(-nbytes // _ALIGNMENT) * _ALIGNMENT


class Tensor(NamedTuple):
    """A packed array on the GPU. Every input and output of a network is FP32 or INT32."""

    address: int
    shape: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        return 4 * math.prod(self.shape)

    def upload(self, values: NDArray[np.float32], stream: Any) -> None:
        """This and `download` wait for the stream. They are for checks, and not for frames."""
        import_pycuda().memcpy_htod_async(self.address, values, stream)
        stream.synchronize()

    def download(self, stream: Any, dtype: type = np.float32) -> NDArray[Any]:
        values: NDArray[Any] = np.empty(self.shape, dtype)
        import_pycuda().memcpy_dtoh_async(values, self.address, stream)
        stream.synchronize()
        return values


class DeviceBuffer:
    def __init__(self) -> None:
        self._allocation: Any = None
        self._nbytes = 0

    def reserve(self, nbytes: int) -> int:
        """The address of at least `nbytes`. It changes, and the content is lost, when the buffer has to grow."""
        if nbytes > self._nbytes:
            self.free()
            self._allocation, self._nbytes = import_pycuda().mem_alloc(nbytes), nbytes
        return int(self._allocation)

    def tensor(self, shape: tuple[int, ...]) -> Tensor:
        return Tensor(self.reserve(Tensor(0, shape).nbytes), shape)

    def free(self) -> None:
        allocation, self._allocation, self._nbytes = self._allocation, None, 0
        if allocation is not None:
            allocation.free()


class SharedBuffer:
    """Pinned memory with a twin on the GPU. Where CPU and GPU share memory it is mapped, and nothing is copied."""

    def __init__(self, *, mapped: bool) -> None:
        self._cuda = import_pycuda()
        self._twin = None if mapped else DeviceBuffer()
        self._pinned: Any = None
        self.host: NDArray[np.uint8] = np.empty(0, np.uint8)  # as much as was last reserved
        self.address = 0

    def reserve(self, nbytes: int) -> None:
        if self._pinned is None or nbytes > len(self._pinned):
            self.free()
            flags = 0 if self._twin else self._cuda.host_alloc_flags.DEVICEMAP
            self._pinned = self._cuda.pagelocked_empty(nbytes, np.uint8, mem_flags=flags)
        self.host = self._pinned[:nbytes]
        self.address = self._twin.reserve(nbytes) if self._twin else int(self._pinned.base.get_device_pointer())

    def upload(self, stream: Any) -> None:
        if self._twin:
            self._cuda.memcpy_htod_async(self.address, self.host, stream)

    def download(self, stream: Any) -> None:
        if self._twin:
            self._cuda.memcpy_dtoh_async(self.host, self.address, stream)

    def free(self) -> None:
        pinned, self._pinned, self.host = self._pinned, None, np.empty(0, np.uint8)
        if pinned is not None:
            pinned.base.free()
        if self._twin:
            self._twin.free()
