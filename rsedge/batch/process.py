"""Work done in a child process, so that a file which crashes a decoder or fills the memory takes nothing with it.

multiprocessing would not do: a Dask worker is a daemon, which it allows no children, and a pool breaks as a whole.
"""

import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Mapping
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from pathlib import Path

from rsedge.errors import RsedgeError
from rsedge.util.threads import limit_threads

_MAIN = "import sys; sys.path[:] = sys.argv[4:]; from rsedge.batch.process import serve; serve(*sys.argv[1:4])"
RUNNING = "running"  # a file in the scratch folder. The folder itself would not do: writers make it again
_LOOK_S = 0.5
_MAX_IDLE_S = 600  # after which the child of a cluster's worker assumes that its command was killed


class CrashError(RsedgeError):
    """The process ended in the midst of a task."""


class StartError(RsedgeError):
    """The process ended before it had come to the task."""


class Worker:
    """One process, started on demand, that takes calls from any thread. It ends when `RUNNING` is removed."""

    def __init__(self, scratch: Path, cores: int, environment: Mapping[str, str] | None = None) -> None:
        self._scratch, self._cores, self._environment = scratch, cores, environment or {}
        self._lock = threading.Lock()
        self._shared: _Child | None = None
        self._children: list[_Child] = []
        self._closed = False

    def call(self, task: bytes) -> bytes:
        """For a pickled task, the pickled outcome of its `prepare` and its `run`.

        After a crash, each task that was under way has one more try, in a process of its own. That shows which one
        was to blame, if any.
        """
        with self._lock:
            if self._shared is None or self._shared.has_ended:
                self._shared = self._start()
            shared = self._shared
        with suppress(CrashError, StartError):
            return shared.call(task)
        with self._lock:
            alone = self._start()
        with closing(alone):
            return alone.call(task)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for child in self._children:
            child.close()

    def _start(self) -> "_Child":
        if self._closed or not (self._scratch / RUNNING).exists():
            raise StartError(
                f"A worker on {socket.gethostname()} cannot see {self._scratch.parents[2]}. "
                "Every worker needs --source and --out at the paths that this machine has"
            )
        self._children = [child for child in self._children if not child.has_ended]
        self._children.append(_Child(self._scratch, self._cores, self._environment))
        return self._children[-1]


class _Child:
    def __init__(self, scratch: Path, cores: int, environment: Mapping[str, str]) -> None:
        variables = {**os.environ, "OPENBLAS_NUM_THREADS": "1", **environment}
        variables.pop("MALLOC_TRIM_THRESHOLD_", None)  # Dask sets it, and then every frame's memory is mapped afresh
        self._control, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _MAIN, str(theirs.fileno()), str(cores), scratch, *sys.path],
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the driver
            )
        threading.Thread(target=self._reap, daemon=True).start()

    @property
    def has_ended(self) -> bool:
        return self._process.returncode is not None

    def call(self, task: bytes) -> bytes:
        """Each call has a socket of its own, which the child is handed."""
        ours, theirs = socket.socketpair()
        is_prepared = False
        try:
            with Connection(ours.detach()) as connection:
                with theirs:
                    socket.send_fds(self._control, [b"."], [theirs.fileno()])
                connection.send_bytes(task)
                is_prepared = connection.recv()
                return connection.recv_bytes()
        except (EOFError, OSError):
            self.close()
        status = self._process.returncode
        cause = signal.strsignal(-status) if status < 0 else f"status {status}"
        if status == -signal.SIGKILL:
            cause = "killed, perhaps for lack of memory"
        if is_prepared:
            raise CrashError(f"Its worker crashed twice ({cause})")
        raise StartError(f"A worker on {socket.gethostname()} could not start ({cause}). Try `rsedge check` there")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def _reap(self) -> None:
        self._process.wait()
        self._control.close()


def serve(descriptor: str, cores: str, scratch: str) -> None:
    """The child's side. It ends at once when its parent does, however that ended."""
    limit_threads(int(cores))
    control = socket.socket(fileno=int(descriptor))
    control.settimeout(_LOOK_S)
    calls: list[threading.Thread] = []
    busy_at = time.monotonic()
    while os.access(Path(scratch, RUNNING), os.F_OK) and time.monotonic() - busy_at < _MAX_IDLE_S:
        with suppress(TimeoutError):
            if not (received := socket.recv_fds(control, 1, 1)[1]):
                break
            calls.append(threading.Thread(target=_answer, args=[Connection(received[0])]))
            calls[-1].start()
            busy_at = time.monotonic()
        if calls := [call for call in calls if call.is_alive()]:
            busy_at = time.monotonic()
    os._exit(0)


def _answer(connection: Connection) -> None:
    try:
        with connection:
            task = pickle.loads(connection.recv_bytes())
            try:
                task.prepare()
            except RsedgeError as error:
                connection.send(False)
                connection.send(error)
            else:
                connection.send(True)
                connection.send(task.run())
    except (EOFError, ConnectionError):  # the parent has gone
        os._exit(0)
    except BaseException as error:  # such as a GPU's, after which this process is of no use
        print(error if isinstance(error, RsedgeError) else traceback.format_exc(), file=sys.stderr, flush=True)
        os._exit(1)


_cluster_workers: dict[tuple[str, Path], Worker] = {}


def call_on_cluster(scratch: Path, task: bytes) -> bytes:
    """What a Dask worker runs. Its threads share one child, which takes as many cores."""
    from distributed import get_worker

    host = get_worker()
    return _cluster_workers.setdefault((host.address, scratch), Worker(scratch, host.state.nthreads)).call(task)
