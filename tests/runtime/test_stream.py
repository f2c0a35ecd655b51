"""`Runtime.stream`: order, overlap, freshness and ending."""

import gc
import itertools
import os
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from fixtures.clips import stamp_of, write_numbered
from fixtures.servers import wait_until
from fixtures.spots import spot_model, spotted
from rsedge import RsedgeError, Runtime, Stream
from rsedge.errors import InputError
from rsedge.imaging.frames import Frame
from rsedge.sources import Source, open_source
from rsedge.util.prefetch import prefetch_map
from tests.runtime.results import assert_identical

PATIENCE_S = 30


class Camera(Source):
    """A live source whose frames are as old as `ages_s` says when they are asked for. After those, it stalls."""

    live = True

    def __init__(self, ages_s):
        super().__init__("camera")
        self.asked = 0
        self.stalled, self._ended = threading.Event(), threading.Event()
        self._ages_s = ages_s

    def __iter__(self):
        for index, age_s in enumerate(self._ages_s):
            self.asked += 1
            yield Frame(index, 0.0, self.name, 128, 96, spotted(index, (96, 128)), captured_at=time.time() - age_s)
        self.stalled.set()
        self._ended.wait(PATIENCE_S)

    def close(self):
        super().close()
        self._ended.set()


FRESH, STALE = -PATIENCE_S, 1  # the first stays fresh however slow this machine is


def test_work_that_ends_out_of_order_is_given_in_order():
    second_done = threading.Event()

    def work(number):
        assert number != 0 or second_done.wait(PATIENCE_S)
        second_done.set()
        return number

    assert list(prefetch_map(work, range(50), 3)) == list(range(50))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the policy")
def test_only_its_own_threads_are_scheduled_as_batch_work():
    before = os.sched_getscheduler(0)
    reading = (os.sched_getscheduler(0) for _ in range(3))

    policies = set(prefetch_map(lambda read_under: (read_under, os.sched_getscheduler(0)), reading, 2))

    assert policies == {(os.SCHED_BATCH if before == os.SCHED_OTHER else before,) * 2}
    assert os.sched_getscheduler(0) == before


def test_reading_goes_on_while_the_consumer_holds_a_result_but_only_a_little():
    read, enough = [], threading.Event()

    def items():
        for number in itertools.count():
            read.append(number)
            if number == 4:
                enough.set()
            yield number

    results = prefetch_map(str, items(), 2)
    next(results)

    assert enough.wait(PATIENCE_S)
    time.sleep(0.05)
    assert len(read) == 5


@pytest.mark.parametrize("fails", ["reading", "working"])
def test_an_error_comes_after_the_results_before_it(fails):
    def check(number):
        if number == 5:
            raise InputError("five")
        return number

    results = prefetch_map(*((int, map(check, range(9))) if fails == "reading" else (check, range(9))), 3)

    assert list(itertools.islice(results, 5)) == [0, 1, 2, 3, 4]
    with pytest.raises(InputError, match="five"):
        next(results)


def test_a_file_gives_every_frame_in_order_to_a_consumer_that_keeps_them(spots, tmp_path):
    results = list(spots.stream(write_numbered(tmp_path / "clip.mp4", 40)))

    assert [(stamp_of(result.image), result.frame.index) for result in results] == [(n, n) for n in range(40)]
    assert [result.time for result in results] == pytest.approx(np.arange(40) * 0.04)


def test_each_result_is_that_of_its_own_frame(spots, tmp_path):
    for seed in range(30):
        cv2.imwrite(str(tmp_path / f"{seed}.png"), spotted(seed, (90 + seed, 128)))

    for result in spots.stream(tmp_path):
        assert_identical(result.detections, spots.detect(result.image))


def test_a_large_still_is_tiled_as_a_file_and_as_an_array_but_not_as_video(spots, tmp_path):
    image = spotted(0, (400, 600))
    cv2.imwrite(str(tmp_path / "scene.png"), image)

    [result] = spots.stream(tmp_path / "scene.png")

    assert result.tiles > 0
    assert_identical(spots.detect_frame(result.frame).detections, result.detections)
    assert_identical(Runtime(spot_model(), device="cpu", tile=True).detect(image), result.detections)
    assert_identical(spots.detect(image), result.detections)
    assert Stream(spots).process(image).tiles == 0


def test_max_frames_ends_the_stream_and_closes_its_source(spots):
    camera = Camera([FRESH] * 9)

    assert len(list(spots.stream(camera, max_frames=3))) == 3
    assert camera.closed


def test_a_stream_that_is_left_leaves_no_thread(spots, tmp_path):
    before = set(threading.enumerate())

    for _ in spots.stream(write_numbered(tmp_path / "clip.mp4", 40)):
        started = set(threading.enumerate()) - before
        break

    for thread in started:
        thread.join(PATIENCE_S)
    assert started and not any(thread.is_alive() for thread in started)


def test_a_live_source_is_never_read_ahead(spots):
    camera = Camera([FRESH] * 5)

    for count, _ in enumerate(spots.stream(camera, max_frames=5), 1):
        time.sleep(0.01)
        assert camera.asked == count


def test_a_live_frame_that_has_grown_old_is_dropped_and_counted(spots):
    camera = Camera([STALE, FRESH, FRESH, STALE, FRESH])

    assert [result.frame.index for result in spots.stream(camera, max_frames=3)] == [1, 2, 4]
    assert camera.dropped == 2


def test_a_link_that_always_lags_still_gives_frames(spots):
    assert len(list(spots.stream(Camera([STALE] * 6), max_frames=3))) == 3


def test_closing_ends_streams_that_wait_on_stalled_cameras():
    runtime, cameras = Runtime(spot_model(), device="cpu"), [Camera([FRESH]) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        streams = [pool.submit(list, runtime.stream(camera)) for camera in cameras]
        assert all(camera.stalled.wait(PATIENCE_S) for camera in cameras)

        runtime.close()

        assert all(camera.closed for camera in cameras)
        assert [len(stream.result(PATIENCE_S / 2)) for stream in streams] == [1, 1, 1]


def test_closing_ends_a_file_quietly_and_refuses_the_next(tmp_path):
    runtime, clip = Runtime(spot_model(), device="cpu"), write_numbered(tmp_path / "clip.mp4", 40)
    results = runtime.stream(clip)
    next(results)

    runtime.close()

    assert list(results) == []
    with pytest.raises(RsedgeError, match="closed"):
        next(runtime.stream(clip))


def test_an_array_is_refused_as_a_source_with_the_cure():
    with Runtime() as runtime, pytest.raises(InputError, match="For arrays, use detect"):
        next(runtime.stream(np.zeros((8, 8, 3), np.uint8)))


@pytest.mark.parametrize("max_frames", [None, 2, 0])
def test_a_finished_stream_is_freed_without_the_cycle_collector(spots, tmp_path, max_frames):
    source = open_source(write_numbered(tmp_path / "clip.mp4", 20))
    alive = [weakref.ref(each) for each in (source, *source._unread)]
    gc.disable()
    try:
        alive += [weakref.ref(result.frame) for result in spots.stream(source, track=True, max_frames=max_frames)]
        del source

        wait_until(lambda: not any(each() for each in alive))
    finally:
        gc.enable()
