"""A runner whose inputs and outputs stay on the GPU."""

from typing import Protocol

from rsedge.cuda.context import Gpu
from rsedge.cuda.network import DeviceNetwork
from rsedge.util.progress import ProgressFn


class DeviceRunner(Protocol):
    """Any thread may call it, while its GPU is current."""

    gpu: Gpu

    @property
    def description(self) -> str:
        """For people: 'GPU 0 (Orin, TensorRT 10.3.0, INT8)'."""

    def network_for(self, input_hw: tuple[int, int], inputs: int, report: ProgressFn) -> DeviceNetwork:
        """The network for a job of `inputs` images. It may take minutes to build, and an error in `report` stops it."""

    def close(self) -> None: ...
