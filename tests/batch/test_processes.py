"""Real workers, on this machine and under a real Dask scheduler on the loopback interface, and their deaths."""

import os
import shutil
import signal
import socket
import sys

import psutil
import pytest

from fixtures.archives import photo, summary, survey, video
from fixtures.killing import clean_run, have_ended, loopback_cluster, results_in, started, troubled_run, wait_for
from rsedge.batch import pools
from rsedge.batch.process import StartError, Worker

FILES = 50  # benchmarks/batch.py does the same with 200

# Every Python process of a test imports this. Opening poison.jpg is then fatal, and so is leaving the loopback.
POISON = """
import os, signal, sys
def hook(event, arguments):
    if event == "open" and "poison.jpg" in str(arguments[0]):
        os.kill(os.getpid(), signal.SIGKILL)
    if event in ("socket.bind", "socket.connect") and isinstance(arguments[1], tuple):
        assert arguments[1][0] == "127.0.0.1", arguments
sys.addaudithook(hook)
"""


def one_of(where, cluster):
    return ["--workers", "1"] if where == "here" else ["--cluster", cluster.scheduler_address]


@pytest.fixture(scope="module", autouse=True)
def poison(tmp_path_factory):
    ((folder := tmp_path_factory.mktemp("site")) / "sitecustomize.py").write_text(POISON)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        yield


@pytest.fixture(scope="module")
def cluster(poison, tmp_path_factory):
    with loopback_cluster(tmp_path_factory.mktemp("dask"), workers=2, threads=2) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def season(tmp_path_factory, model):
    source = tmp_path_factory.mktemp("season")
    return source, clean_run(source, tmp_path_factory.mktemp("clean"), model, FILES)


def test_a_worker_killed_and_the_command_killed_and_repeated_give_what_a_clean_run_gives(season, out, model):
    assert troubled_run(season[0], out, model, FILES) == season[1]


def test_the_same_on_a_cluster_which_is_left_as_it_was(season, cluster, out, model):
    assert troubled_run(season[0], out, model, FILES, cluster) == season[1]
    wait_for(lambda: all(have_ended(psutil.Process(nanny.pid).children()) for nanny in cluster.workers.values()))


@pytest.mark.parametrize("where", ["here", "cluster"])
def test_a_file_that_always_crashes_its_worker_costs_only_itself(batch, source, out, cluster, where):
    survey(source)
    shutil.move(photo(source / "harmless.jpg"), source / "poison.jpg")
    wait_for(lambda: len(cluster.scheduler.workers) == 2)
    before = set(cluster.scheduler.workers)

    batch(*one_of(where, cluster), status=1)

    assert summary(out)["failed"] == {"poison.jpg": "Its worker crashed twice (killed, perhaps for lack of memory)"}
    assert summary(out)["distinct"] == {"red": 4}
    assert set(cluster.scheduler.workers) == before


@pytest.mark.parametrize("where", ["here", "cluster"])
def test_ctrl_c_ends_the_workers_and_says_that_the_summary_is_incomplete(season, out, model, cluster, where):
    with started(season[0], out, model, *one_of(where, cluster)) as command:
        wait_for(lambda: results_in(out))
        hosts = [command] if where == "here" else [psutil.Process(nanny.pid) for nanny in cluster.workers.values()]
        workers = [child for host in hosts for child in host.children()]
        command.send_signal(signal.SIGINT)
        said = command.communicate()[1]

    assert (command.returncode, summary(out)["complete"]) == (130, False)
    assert "Traceback" not in said
    assert workers
    wait_for(lambda: have_ended(workers))


def test_a_worker_that_cannot_start_is_one_error(batch, source, monkeypatch):
    survey(source)
    monkeypatch.setattr(sys, "executable", shutil.which("false"))

    assert batch(status=1).count("could not start (status 1)") == 1


def test_a_worker_that_cannot_see_the_results_says_so(out):
    with pytest.raises(StartError, match=f"cannot see {out}. Every worker needs"):
        Worker(out / ".rsedge/scratch/run", 1).call(b"")


def test_a_batch_waits_for_workers_and_ends_if_the_scheduler_is_lost(source, out, model, tmp_path):
    survey(source)
    with (
        loopback_cluster(tmp_path / "dask", workers=0, threads=1) as cluster,
        started(source, out, model, "--cluster", cluster.scheduler_address) as command,
    ):
        assert "Waiting for one" in command.stderr.readline()
        cluster.close()
        said = command.communicate()[1]

    assert command.returncode == 1
    assert said.endswith("was lost. Repeat the command to carry on\n") and "Traceback" not in said


def test_a_scheduler_that_does_not_answer_is_named(batch, source, monkeypatch):
    video(source / "a.mp4")
    monkeypatch.setattr(pools, "_CONNECT_S", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"

        assert f"No Dask scheduler answers at {address}" in batch("--cluster", address, status=1)


@pytest.mark.parametrize(
    ("device", "visible", "expected"),
    [
        ("auto", None, ["0", "2"]),
        ("cuda", "5, 3,GPU-7", ["5", "GPU-7"]),
        ("cuda:1", None, [None]),
        ("cpu", None, [None] * 8),
    ],
)
def test_each_usable_gpu_gets_a_worker_or_else_each_core(tmp_path, monkeypatch, device, visible, expected):
    monkeypatch.setattr(pools, "has_gpu", lambda: True)
    monkeypatch.setattr(pools, "count_gpus", lambda: 3)
    monkeypatch.setattr(pools, "why_no_gpu", {1: "It is too old"}.get)
    monkeypatch.setattr(pools.cv2, "getNumberOfCPUs", lambda: 8)
    monkeypatch.setattr(pools, "_WORKER_BYTES", 1)
    monkeypatch.setattr(pools, "Worker", lambda scratch, cores, variables: made.append((cores, variables)))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible or "")
    made = []

    pools.LocalPool(tmp_path, device, None, demand=100)

    assert [variables.get("CUDA_VISIBLE_DEVICES") for _, variables in made] == expected
    assert sum(cores for cores, _ in made) == 8
