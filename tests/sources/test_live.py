import threading
import time
from itertools import islice

import numpy as np
import pytest

from fixtures.servers import wait_until
from rsedge.errors import InputError
from rsedge.sources.clock import Hold, StreamClock
from rsedge.sources.live import LiveSource
from rsedge.sources.receiving import Backlog
from rsedge.sources.source import DecodedFrame


def picture(number):
    return DecodedFrame(None, np.full((2, 2, 3), number, np.uint8))


def test_a_busy_consumer_gets_the_newest_frame_and_the_rest_are_counted():
    may_go_on, sent_all = threading.Event(), threading.Event()

    def connect():
        yield picture(0)
        may_go_on.wait()
        yield from (picture(1), None, picture(3), picture(4))
        sent_all.set()

    source = LiveSource("camera", connect)
    frames = iter(source)
    first = next(frames)
    may_go_on.set()
    sent_all.wait()

    assert [(frame.index, frame.image[0, 0, 0]) for frame in (first, *frames)] == [(0, 0), (4, 4)]
    assert source.dropped == 3


def test_attempts_back_off_but_never_stop():
    attempts = []

    def connect():
        attempts.append(time.monotonic())
        if len(attempts) in (1, 5):
            yield picture(len(attempts))
        raise InputError("unplugged")

    with LiveSource("camera", connect, patience_s=0) as source:
        wait_until(lambda: len(attempts) >= 5)
        assert any(frame.image[0, 0, 0] == 5 for frame in islice(source, 2))

    assert np.all(np.diff(attempts[:5]) >= [0.1, 0.2, 0.4, 0.8])


def test_a_source_that_never_came_up_gives_up():
    def connect():
        raise ConnectionRefusedError(111, "Connection refused")

    with pytest.raises(InputError, match=r"Cannot open rtsp://\*\*\*@camera: Connection refused"):
        next(iter(LiveSource("rtsp://a:b@camera", connect, patience_s=0.05)))


def test_the_clock_measures_delay_and_forgives_drift_and_jumps():
    clock = StreamClock()

    slow_crystal = [clock.lag(second, 50 + 1.0001 * second) for second in range(10_000)]
    delayed = clock.lag(10_000, 50 + 1.0001 * 10_000 + 0.7)
    after_restart = clock.lag(0, 20_000)

    assert (max(slow_crystal), delayed, after_restart) == pytest.approx((0, 0.7, 0), abs=0.002)


def simulate_decoder(decode_s, hiccup_s=0.0, frames=1800):
    """The ages of the frames that are decoded from a camera at 30 frames a second, with a key frame in every 30."""
    backlog, now, ages = Backlog(), 100.0, []
    for number in range(frames):
        made = 100 + number / 30
        now = max(now, made + (hiccup_s if number == 300 else 0))
        if not backlog.should_skip(number / 30, number % 30 == 0, now):
            now += decode_s
            ages.append(now - made)
    return ages


def test_a_decoder_at_half_the_cameras_speed_does_not_fall_ever_further_behind():
    assert max(simulate_decoder(decode_s=2 / 30)) < 2


def test_a_quick_decoder_skips_nothing_after_a_hiccup():
    assert len(simulate_decoder(decode_s=0.005, hiccup_s=1.5)) == 1800


def test_the_frames_for_which_ffmpeg_holds_one_back_count_towards_its_age():
    hold = Hold(frames=2)
    for decoded, shown in enumerate([0, 3, 1, 2, 6]):
        hold.note(decoded * 0.04, shown * 0.04)

    assert hold.of(3 * 0.04) == pytest.approx((2 + 3) * 0.04)
