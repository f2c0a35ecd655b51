"""`Stream.process`, and settings that change while it runs."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fixtures.clips import write_video
from fixtures.spots import spot_model, spotted
from rsedge import Pose, Runtime, Stream
from rsedge.errors import InputError
from rsedge.geo.pose import Camera
from rsedge.geo.pose_source import NoPoseError
from rsedge.sources import open_source
from tests.runtime.results import assert_identical

IMAGE = spotted(0, (96, 128))
HOVER = {"lat": 10, "lon": 20, "height": 80, "yaw": 30, "pitch": -90}
POSE = Pose(**HOVER, fov=70)


def test_pushed_frames_give_what_a_pulled_file_does(spots, tmp_path):
    clip = write_video(tmp_path / "a.mp4", [IMAGE] * 8, options={"crf": "5"})
    pushing, pulling = (Stream(spots, track=True, telemetry=lambda frame: POSE) for _ in range(2))

    for frame, pulled in zip(open_source(clip), pulling.run(clip), strict=True):
        pushed = pushing.process(frame).detections
        assert repr(list(pushed)) == repr(list(pulled.detections))  # unknown speeds are NaN

    assert pushing.counts == pulling.counts
    assert sum(pushing.counts.values()) == (pushed.track_ids > 0).sum() > 0


def test_arrays_from_several_threads_are_numbered_and_placed(spots):
    stream = Stream(spots, track=True)

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda n: stream.process(IMAGE, POSE, time=n / 10), range(9)))

    assert sorted(result.frame.index for result in results) == list(range(9))
    assert results[4].time == 0.4
    np.testing.assert_array_equal(results[4].detections.lat_lon, spots.detect(IMAGE, POSE).lat_lon)


def test_a_pose_source_is_completed_by_the_camera_and_may_have_gaps(spots, caplog):
    class Poses:
        description = "The test's poses"

        def fields_at(self, frame):
            if frame.time > 1:
                raise NoPoseError("The log has ended.")
            return HOVER

        def close(self):
            pass

    stream = Stream(spots, telemetry=Poses(), camera=Camera(fov=70))
    early, late = (stream.process(IMAGE, time=time).detections.lat_lon for time in (0, 2))

    np.testing.assert_array_equal(early, spots.detect(IMAGE, POSE).lat_lon)
    assert np.isnan(late).all() and "The log has ended." in caplog.text


def test_a_result_draws_itself_on_a_copy(spots):
    image = IMAGE.copy()
    result = Stream(spots).process(image)

    assert (result.draw() != IMAGE).any() and (image == IMAGE).all()
    assert result.draw(64).shape == (48, 64, 3)


def test_the_threshold_and_the_classes_change_while_it_runs():
    with Runtime(spot_model(), device="cpu") as runtime:
        before = runtime.detect(IMAGE)
        runtime.conf = conf = float(np.median(before.scores))
        assert 0 < len(runtime.detect(IMAGE)) < len(before) and runtime.detect(IMAGE).scores.min() >= conf

        runtime.conf, runtime.classes = None, [1]
        assert runtime.classes == (runtime.class_names[1],)
        assert_identical(runtime.detect(IMAGE), before[before.class_ids == 1])

        runtime.classes = None
        assert_identical(runtime.detect(IMAGE), before)


def test_a_setting_that_cannot_work_raises(spots):
    with pytest.raises(InputError, match="from 0 to 1"):
        spots.conf = 90
    with pytest.raises(InputError, match="no class 'whale'"):
        spots.classes = ["whale"]
    with pytest.raises(AttributeError, match="imgsz cannot change"):
        spots.imgsz = 1280
