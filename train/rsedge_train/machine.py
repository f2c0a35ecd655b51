"""What a run trains on: its device, its precision and, under torchrun, its fellow processes."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

import cv2
import torch
from torch import distributed

from rsedge.backends.devices import parse_device
from rsedge.errors import DeviceError

T = TypeVar("T")
_MAX_WORKERS = 14


@dataclass(frozen=True)
class Machine:
    device: torch.device
    half: torch.dtype | None  # what mixed precision computes in; None where the hardware gains nothing by it
    loader_workers: int
    rank: int = 0
    world_size: int = 1

    @property
    def is_rank_zero(self) -> bool:
        """Only rank 0 validates and writes."""
        return self.rank == 0

    def autocast(self) -> torch.autocast:
        # Cached casts would go stale inside a CUDA graph.
        return torch.autocast(self.device.type, self.half, enabled=self.half is not None, cache_enabled=False)

    def broadcast(self, value: T) -> T:
        """Rank 0's `value`, in every process."""
        shared = [value]
        if self.world_size > 1:
            distributed.broadcast_object_list(shared, device=torch.device("cpu"))
        return shared[0]


def torch_device(name: str) -> torch.device:
    """Under torchrun, each process takes the GPU of its own number."""
    kind, index = parse_device(name)
    if kind == "cpu" or (kind == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index += int(os.environ.get("LOCAL_RANK", 0))
    if index >= torch.cuda.device_count():
        raise DeviceError(f"torch {torch.__version__} sees no GPU {index}. Install a CUDA build, or use --device cpu")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def _half(device: torch.device) -> torch.dtype | None:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else None


def _loader_workers(device: torch.device, asked: int | None) -> int:
    cores = len(os.sched_getaffinity(0))
    if asked is not None:
        return min(asked, cores)
    share = max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    return min(_MAX_WORKERS, share - 1 if device.type == "cuda" else share // 6)


@contextmanager
def open_machine(device_name: str, workers: int | None) -> Iterator[Machine]:
    device = torch_device(device_name)
    machine = Machine(device, _half(device), _loader_workers(device, workers))
    with ExitStack() as on_exit:
        # A window is too small to share between threads, and OpenCV's would spin on the cores that torch needs.
        on_exit.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(0)
        if distributed.is_torchelastic_launched():
            distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
            on_exit.callback(distributed.destroy_process_group)
            machine = replace(machine, rank=distributed.get_rank(), world_size=distributed.get_world_size())
        yield machine
