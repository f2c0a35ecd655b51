"""Real processes for a batch, on the loopback interface, and their deaths."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
from distributed import LocalCluster

from tests.batch.archives import OPTIONS, large_scene, mixed, tree


def wait_for(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def have_ended(processes):
    def is_running(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    return not any(map(is_running, processes))


def results_in(out):
    return len(list(out.glob("site*/**/*.jsonl")))


def loopback_cluster(folder, workers, threads):
    """Without a dashboard, a scheduler still has an HTTP server, which would listen on every interface."""
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=threads,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(folder),
    )


@contextmanager
def started(source, out, model, *more):
    words = ["batch", "--source", source, "--out", out, "--model", model, *OPTIONS, *more]
    with psutil.Popen([sys.executable, "-m", "rsedge", *words], stderr=subprocess.PIPE, text=True) as command:
        try:
            yield command
        finally:
            with suppress(psutil.NoSuchProcess):
                command.kill()


def clean_run(source, out, model, files):
    """Write an archive, in which a tenth of the files are bad, and give the results of one worker."""
    mixed(source, flights=files // 10)
    large_scene(source / "site 0/flight 0/ortho.tif")
    with started(source, out, model, "--workers", "1") as command:
        assert f"{files - files // 10} of {files} files done" in command.communicate()[1]
    return tree(out)


def troubled_run(source, out, model, files, cluster=None):
    """The results after a worker is killed, and then the command is killed and repeated."""
    where = ("--cluster", cluster.scheduler_address) if cluster else ("--workers", "2")
    with started(source, out, model, *where) as command:
        wait_for(lambda: results_in(out) >= files // 20)
        os.kill((cluster.workers if cluster else command.children())[0].pid, signal.SIGKILL)
        wait_for(lambda: results_in(out) >= files // 3)
        workers = command.children()
        command.kill()
    wait_for(lambda: have_ended(workers))
    assert results_in(out) < files - files // 10
    with started(source, out, model, *where) as command:
        assert "of them earlier" in command.communicate()[1]
    return tree(out)
