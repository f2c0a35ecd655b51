import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from fixtures.servers import wait_until
from fixtures.spots import spot_model, spotted
from rsedge import Runtime
from rsedge.errors import DeviceError
from rsedge.runtime.batching import Batcher
from tests.runtime.results import assert_identical
from tests.runtime.test_stream import FRESH, Camera


class Device:
    concurrency = 1

    def __init__(self):
        self.batches, self.may_run = [], threading.Event()

    def detect(self, pictures, layout, suppression):
        self.batches.append(sorted(pictures))
        if pictures == [1]:
            self.may_run.wait(30)
        if 13 in pictures and len(set(pictures)) > 1:
            raise DeviceError("unlucky")
        return [-picture for picture in pictures]


@pytest.mark.parametrize("last", [4, 13])
def test_frames_that_wait_for_the_device_go_together_and_share_its_failure(last):
    batcher = Batcher(device := Device())
    with ThreadPoolExecutor(5) as pool:
        first = pool.submit(batcher.detect, 1, "720p", "soft")
        wait_until(lambda: [1] in device.batches)
        alike = [pool.submit(batcher.detect, number, "720p", "soft") for number in (2, 3, last)]
        other = pool.submit(batcher.detect, 5, "720p", "hard")
        wait_until(lambda: len(batcher._waiting) == 4)
        device.may_run.set()

    assert sorted(device.batches[2:]) == [[2, 3, last], [5]] and (first.result(), other.result()) == (-1, -5)
    assert [each.exception() is None and each.result() for each in alike] == (
        [-2, -3, -4] if last == 4 else [False] * 3
    )


def test_four_cameras_on_an_emulated_gpu_each_get_their_own_frames_results(ort_machine):
    with Runtime(spot_model(), device="cuda") as runtime, ThreadPoolExecutor(4) as pool:
        streams = [runtime.stream(Camera([FRESH] * 9)) for _ in range(4)]
        for ahead, stream in enumerate(streams):
            [next(stream) for _ in range(ahead + 1)]

        for result in pool.map(next, streams):
            assert_identical(result.detections, runtime.detect(spotted(result.frame.index, (96, 128))))
        assert runtime._batcher._prepared
