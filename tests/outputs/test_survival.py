"""A real process, stopped in each of the ways that a flight can end."""

import json
import os
import resource
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from fixtures.clips import read_video, write_video
from fixtures.servers import Camera, RtspServer, free_port, wait_until
from tests.outputs.runs import FRAMES, IMAGE, parsed, run

FILES = "--out=a.jsonl", "--out=a.mp4", "--out=a.json"


@contextmanager
def running(source, *words, **settings):
    command = [sys.executable, "-m", "rsedge", "run", "--model=spots.onnx", "--device=cpu", "--source", source, *words]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    with subprocess.Popen(command, start_new_session=True, env=buffered, **pipes | settings) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def camera():
    address = f"udp://127.0.0.1:{free_port(socket.SOCK_DGRAM)}"
    with Camera(f"{address}?pkt_size=1316", "mpegts"):
        yield address


def wait_for_lines(path, count):
    wait_until(lambda: path.exists() and path.read_bytes().count(b"\n") >= count, timeout_s=60)


def assert_complete(desk, stderr):
    records = parsed((desk / "a.jsonl").read_text())
    assert len(records) == len(read_video(desk / "a.mp4")) == len(json.loads((desk / "a.json").read_text())["images"])
    assert f"{len(records):,} frames in" in stderr
    assert "Traceback" not in stderr


def test_ctrl_c_in_a_file_completes_every_output_and_shows_in_the_status(desk):
    write_video(desk / "long.mp4", [IMAGE] * 300, options={"preset": "ultrafast"})
    with running("long.mp4", *FILES, "--out=-") as process:  # the pipe fills, which holds the run in mid-file
        wait_for_lines(desk / "a.jsonl", 10)
        os.killpg(process.pid, signal.SIGINT)
        stderr = process.communicate()[1]

    assert_complete(desk, stderr)
    assert "Stopped before the end" in stderr
    assert process.returncode == 130


def test_sigterm_in_an_outage_completes_every_output_and_none_holds_the_password(desk):
    with RtspServer(desk) as server, server.camera(), running(server.url, *FILES, "--out=a.csv") as process:
        wait_for_lines(desk / "a.jsonl", 10)
        server.kill()
        said = next(line for line in process.stderr if "Lost" in line)
        process.terminate()
        said += process.stdout.read() + process.stderr.read()
        process.wait()

    assert_complete(desk, said)
    assert "Lost the source 1 time" in said
    assert process.returncode == 0
    assert "hunter2" not in said
    assert not any(b"hunter2" in path.read_bytes() for path in desk.glob("a.*"))


def test_after_kill_9_the_video_plays_and_the_lines_parse(desk, camera):
    with running(camera, *FILES) as process:
        wait_for_lines(desk / "a.jsonl", 50)
        process.kill()

    records, frames = parsed((desk / "a.jsonl").read_text()), read_video(desk / "a.mp4")
    assert records[-1]["time"] - records[0]["time"] - frames[-1][0] < 1.5
    assert len(frames) > 20
    assert len(json.loads((desk / "a.json").read_text())["images"]) >= len(records) - 2


def test_a_second_run_is_refused_while_the_first_lives_and_may_replace_its_files_once_it_is_killed(desk):
    write_video(desk / "long.mp4", [IMAGE] * 300, options={"preset": "ultrafast"})
    with running("long.mp4", "--out=a.jsonl", "--out=a.mp4", "--out=-"):  # the pipe fills, which holds the run
        wait_for_lines(desk / "a.jsonl", 10)
        second = run("--source=clip.mp4", "--out=b.csv", "--out=a.mp4", "--overwrite")

    assert "Another run is writing a.mp4" in second.stderr and not (desk / "b.csv").exists()
    assert run("--source=clip.mp4", "--out=a.jsonl", "--out=a.mp4").exit_code == 0
    assert len(read_video(desk / "a.mp4")) == FRAMES


def test_sigterm_ends_a_run_whose_reader_has_stalled(desk):
    write_video(desk / "long.mp4", [IMAGE] * 300, options={"preset": "ultrafast"})
    with running("long.mp4", *FILES, "--out=-", stderr=subprocess.STDOUT, pipesize=4096) as process:
        wait_for_lines(desk / "a.jsonl", 7)  # more than the pipe holds
        process.terminate()

        assert process.wait(60) == 143
    assert len(parsed((desk / "a.jsonl").read_text())) == len(read_video(desk / "a.mp4")) < 300


def test_a_disk_that_fills_is_an_error_and_leaves_whole_lines(desk):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    write_video(desk / "long.mp4", [IMAGE] * 300, options={"preset": "ultrafast"})
    with running("long.mp4", "--out=a.jsonl", "--out=a.mp4", preexec_fn=limit_files) as process:
        stderr = process.communicate()[1]

    assert process.returncode == 1
    assert stderr.splitlines()[-1].startswith("Error: Cannot write a.jsonl")
    assert 100 < len(parsed((desk / "a.jsonl").read_text())) <= len(read_video(desk / "a.mp4"))


def test_a_reader_that_has_had_enough_ends_the_run_quietly(desk, camera):
    with running(camera) as process:
        first = json.loads(process.stdout.readline())
        process.stdout.close()
        stderr = process.stderr.read()

    assert first["source"] == camera
    assert "Error" not in stderr


@pytest.mark.parametrize("stderr", [subprocess.PIPE, subprocess.STDOUT], ids=["| head", "2>&1 | head"])
def test_the_files_are_finished_when_the_reader_of_stdout_leaves(desk, stderr):
    write_video(desk / "long.mp4", [IMAGE] * 150, options={"preset": "ultrafast"})  # more lines than a pipe holds
    with running("long.mp4", "--out=-", "--out=a.jsonl", stderr=stderr) as process:
        next(line for line in process.stdout if line.startswith("{"))
        process.stdout.close()
        process.wait()

    assert len(parsed((desk / "a.jsonl").read_text())) == 150
    assert process.returncode == 0 or stderr == subprocess.STDOUT  # where the summary cannot be written


@pytest.mark.parametrize(
    ("redirect", "message"),
    [
        (lambda: os.close(1), "Error: Standard output is closed"),
        (lambda: os.dup2(os.open("/dev/full", os.O_WRONLY), 1), "Error: Cannot write standard output: No space"),
    ],
    ids=[">&-", ">/dev/full"],
)
def test_a_stdout_that_takes_nothing_is_one_error(desk, redirect, message):
    with running("clip.mp4", preexec_fn=redirect) as process:
        stderr = process.communicate()[1]

    assert stderr.splitlines()[-1].startswith(message)
    assert process.returncode == 1
