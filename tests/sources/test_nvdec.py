"""NVDEC's frames on their way to the letterbox kernel. Without a GPU, FFmpeg's software decoder fills the memory."""

from dataclasses import replace
from types import SimpleNamespace

import av
import numpy as np
import pytest

from fixtures.spots import spot_model
from rsedge import Runtime
from rsedge.backends.devices import why_no_gpu
from rsedge.cuda.context import current_context, find_gpu
from rsedge.sources import nvdec, open_source
from rsedge.structures.pixels import DeviceImage, Yuv420
from rsedge.synthetic import write_clip
from tests.runtime.results import assert_identical

pytestmark = pytest.mark.skipif(not hasattr(av.VideoFrame, "sw_format"), reason="NVDEC needs PyAV 18")
FRAMES = 6


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    write_clip(path := tmp_path_factory.mktemp("nvdec") / "clip.mp4", frames=FRAMES, hw=(180, 320), objects=20)
    return path


class FrameOnGpu:
    """A frame whose two planes lie apart in the stand-in's memory, with padded rows."""

    format, sw_format = SimpleNamespace(name="cuda"), SimpleNamespace(name="nv12")

    def __init__(self, frame, machine):
        vars(self)["on_host"] = frame
        rows = np.pad(frame.to_ndarray(format="nv12"), ((0, 0), (0, 64)))
        planes = []
        for plane in rows[: frame.height], rows[frame.height :]:
            with current_context(find_gpu()):
                memory = machine.allocate(plane.nbytes)
            memory[:] = plane.ravel()
            planes.append(SimpleNamespace(buffer_ptr=memory.ctypes.data, line_size=rows.shape[1]))
        vars(self)["planes"] = planes

    def __getattr__(self, name):
        return getattr(self.on_host, name)

    def __setattr__(self, name, value):
        setattr(self.on_host, name, value)


@pytest.fixture
def pretend_nvdec(ort_machine, monkeypatch):
    """rsedge's own second decoder, made without the accelerator."""
    state, open_decoder, download = SimpleNamespace(downloads=0, darken=0), nvdec._open, nvdec.download

    def open_without_a_gpu(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr("av.codec.hwaccel.HWAccel", lambda *arguments, **options: None)
            decoder = open_decoder(*arguments)
        return SimpleNamespace(
            decode=lambda packet: [FrameOnGpu(frame, ort_machine) for frame in decoder.decode(packet)],
            flush_buffers=decoder.flush_buffers,
        )

    def count_download(frame):
        state.downloads += 1
        pixels = download(frame.on_host)
        return replace(pixels, y=pixels.y - np.uint8(state.darken))

    monkeypatch.setattr(nvdec, "_open", open_without_a_gpu)
    monkeypatch.setattr(nvdec, "download", count_download)
    monkeypatch.setattr(nvdec, "_on_gpu", type(nvdec._on_gpu)())
    return state


def results(clip, **options):
    with Runtime(spot_model(gain=8), device="cuda") as runtime:
        return list(runtime.stream(clip, **options))


def assert_as_in_software(found, clip, monkeypatch, **options):
    monkeypatch.setenv("RSEDGE_DECODER", "software")
    expected = results(clip, **options)
    assert len(found) == FRAMES and all(isinstance(each.frame.pixels, Yuv420) and each.detections for each in expected)
    for one, other in zip(found, expected, strict=True):
        assert one.time == other.time
        assert_identical(one.detections, other.detections)
        np.testing.assert_array_equal(one.image, other.image)


def test_frames_go_straight_to_the_kernel_and_come_down_only_to_be_looked_at(pretend_nvdec, clip, monkeypatch):
    found = results(clip)

    assert all(isinstance(result.frame.pixels, DeviceImage) for result in found)
    assert pretend_nvdec.downloads == 1  # the trial
    assert_as_in_software(found, clip, monkeypatch)


def test_tracking_and_drawing_work_on_them(pretend_nvdec, clip, monkeypatch):
    found = results(clip, track=True)

    assert found[-1].draw().shape == (180, 320, 3)
    assert_as_in_software(found, clip, monkeypatch, track=True)


def test_a_caller_who_keeps_every_result_does_not_fill_the_gpu(pretend_nvdec, clip, monkeypatch):
    monkeypatch.setattr(nvdec, "_MAX_ON_GPU", 2)

    found = results(clip)

    assert [isinstance(result.frame.pixels, DeviceImage) for result in found] == [True] * 2 + [False] * (FRAMES - 2)
    assert_as_in_software(found, clip, monkeypatch)


def test_a_decoder_whose_first_frame_is_wrong_is_not_used(pretend_nvdec, clip, monkeypatch):
    pretend_nvdec.darken = 1

    found = results(clip)

    assert not any(isinstance(result.frame.pixels, DeviceImage) for result in found)
    assert_as_in_software(found, clip, monkeypatch)


def test_where_ffmpeg_finds_no_gpu_every_frame_is_still_read(stand_in_gpu, clip, caplog):
    caplog.set_level("INFO")
    nvdec._say_once.cache_clear()
    with open_source(clip) as source:
        source.gpu = find_gpu()  # the stand-in's, of which FFmpeg knows nothing
        frames = list(source)

    assert [frame.time for frame in frames] == [frame.time for frame in open_source(clip)]
    assert not source.problems and "NVDEC cannot be used" in caplog.text


@pytest.mark.gpu
def test_a_real_nvdec_gives_what_software_does(clip, monkeypatch):
    if reason := why_no_gpu() or (find_gpu().integrated and "a Jetson decodes through GStreamer"):
        pytest.skip(reason)

    found = results(clip)

    assert all(isinstance(result.frame.pixels, DeviceImage) for result in found)
    assert_as_in_software(found, clip, monkeypatch)
