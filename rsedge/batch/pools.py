"""Where tasks run: on this machine, or on a Dask cluster."""

import logging
import os
import time
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import takewhile
from pathlib import Path
from queue import LifoQueue
from typing import Protocol

import cv2

from rsedge.backends.devices import parse_device, why_no_gpu
from rsedge.batch.process import CrashError, Worker, call_on_cluster
from rsedge.cuda.context import count_gpus, has_gpu
from rsedge.errors import DeviceError, RsedgeError, needs_extra
from rsedge.sources.names import public_name

logger = logging.getLogger(__name__)

_WORKER_BYTES = 1 << 30
_FILES_A_GPU = 4  # decoding one file does not keep a GPU busy
_CONNECT_S = 15
_RECOUNT_S = 2.0


class Pool(Protocol):
    def slots(self) -> int:
        """How many tasks can run at a time."""

    def submit(self, task: bytes) -> Future[bytes]: ...

    def outcome(self, future: Future[bytes]) -> bytes:
        """Of a future that is done. `CrashError` is that task's own; any other error ends the batch."""

    def close(self) -> None:
        """Abandon what is under way."""


class LocalPool:
    """A process for each GPU or, where there is none, for each core. `demand` is how many could find work."""

    def __init__(self, scratch: Path, device: str, count: int | None, demand: int) -> None:
        cores, gpus = cv2.getNumberOfCPUs(), _gpu_environments(device)  # OpenCV heeds a container's quota
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        count = max(1, min(count or len(gpus) or min(cores, memory // _WORKER_BYTES), demand))
        share, environments = max(1, cores // count), gpus or [{}]
        self._workers = [Worker(scratch, share, environments[index % len(environments)]) for index in range(count)]
        self._free: LifoQueue[Worker] = LifoQueue()
        for worker in self._workers * (min(share, _FILES_A_GPU) if gpus else 1):
            self._free.put(worker)
        self._slots = self._free.qsize()
        self._threads = ThreadPoolExecutor(self._slots, "rsedge-batch")

    def slots(self) -> int:
        return self._slots

    def submit(self, task: bytes) -> Future[bytes]:
        return self._threads.submit(self._call, task)

    def outcome(self, future: Future[bytes]) -> bytes:
        return future.result()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.close()

    def _call(self, task: bytes) -> bytes:
        worker = self._free.get()
        try:
            return worker.call(task)
        finally:
            self._free.put(worker)


def _gpu_environments(device: str) -> list[dict[str, str]]:
    """For each GPU to use, the variables under which a process sees it as `device`."""
    kind, _ = parse_device(device)
    if ":" in device:
        return [{}]
    try:
        indices = range(count_gpus() if kind != "cpu" and has_gpu() else 0)
    except DeviceError:  # each worker says what is wrong
        return []
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = list(takewhile(bool, map(str.strip, named.split(",")))) if named else list(map(str, indices))
    return [{"CUDA_VISIBLE_DEVICES": names[index]} for index in indices if why_no_gpu(index) is None]


class ClusterPool:
    """Dask places the tasks, and repeats those of a worker that is lost. Workers may come and go."""

    def __init__(self, scratch: Path, address: str) -> None:
        with needs_extra("cluster", "--cluster"):
            from distributed import Client

        # Their tracebacks repeat what the errors here say, or tell of a result that was on its way at Ctrl-C.
        for name in "distributed.client", "distributed.batched", "tornado.application":
            logging.getLogger(name).setLevel(logging.CRITICAL)
        self._scratch, self._name = scratch, public_name(address)
        try:
            self._client = Client(address, timeout=_CONNECT_S, set_as_default=False, direct_to_workers=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise RsedgeError(
                f"No Dask scheduler answers at {self._name}: {error}. Give its address as tcp://host:8786"
            ) from error
        self._executor = self._client.get_executor(pure=False)
        self._threads, self._count_at = -1, 0.0

    def slots(self) -> int:
        if self._client.status != "running":
            raise self._lost()
        if time.monotonic() >= self._count_at:
            try:
                threads = sum(self._client.nthreads().values())
            except OSError as error:
                raise self._lost() from error
            if not threads and self._threads:
                logger.warning("The cluster at %s has no workers. Waiting for one", self._name)
            self._threads, self._count_at = threads, time.monotonic() + _RECOUNT_S
        return max(1, self._threads)

    def submit(self, task: bytes) -> Future[bytes]:
        try:
            return self._executor.submit(call_on_cluster, self._scratch, task)
        except Exception as error:  # Dask's has changed its class between releases
            if self._client.status == "running":
                raise
            raise self._lost() from error

    def outcome(self, future: Future[bytes]) -> bytes:
        from distributed import KilledWorker

        if future.cancelled():
            raise self._lost()
        error = future.exception()
        if isinstance(error, KilledWorker):
            raise CrashError("Every worker of the cluster that took it was lost") from error
        if error is not None and not isinstance(error, RsedgeError):
            raise RsedgeError(
                f"The cluster cannot run rsedge ({error!r}). Its scheduler and workers need this machine's packages"
            ) from error
        return future.result()

    def close(self) -> None:
        self._client.close(timeout=_CONNECT_S)

    def _lost(self) -> RsedgeError:
        return RsedgeError(f"The Dask scheduler at {self._name} was lost. Repeat the command to carry on")
