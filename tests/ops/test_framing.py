import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsedge.errors import InputError
from rsedge.model import ModelInfo
from rsedge.ops.framing import Framing
from rsedge.structures.layout import fit_input, whole_view

INFO = ModelInfo(("thing",), imgsz=640, stride=32)
SIDES = st.tuples(st.integers(1, 5000), st.integers(1, 5000))


@pytest.mark.parametrize(
    ("source_hw", "input_hw"),
    [((1080, 1920), (384, 640)), ((1920, 1080), (640, 384)), ((3000, 4000), (480, 640)), ((99, 100), (640, 640))],
)
def test_the_input_follows_the_aspect(source_hw, input_hw):
    assert fit_input(source_hw, 640, 32) == input_hw


@given(source_hw=SIDES, long_side=st.sampled_from([64, 640, 1024]), stride=st.sampled_from([32, 64]))
def test_a_picture_is_never_shrunk_below_the_asked_size(source_hw, long_side, stride):
    input_hw = fit_input(source_hw, long_side, stride)

    assert input_hw[0] % stride == input_hw[1] % stride == 0
    assert long_side - 1 <= max(whole_view(source_hw, input_hw).target[2:]) <= long_side


@pytest.mark.parametrize(
    ("source_hw", "still", "tile", "tiled"),
    [
        ((3000, 4000), True, None, True),
        ((3000, 4000), True, False, False),
        ((3000, 4000), False, None, False),
        ((1080, 1920), True, None, False),
        ((1080, 1920), False, True, True),
        ((300, 400), True, True, False),
    ],
)
def test_only_large_stills_are_tiled_unasked(source_hw, still, tile, tiled):
    assert (len(Framing(INFO, tile=tile).layout(source_hw, still=still).views) > 1) == tiled


def test_shrinking_large_frames_is_mentioned_once(caplog):
    caplog.set_level("INFO")
    framing = Framing(INFO)

    for hw in ((480, 640), (1080, 1920), (2160, 3840), (2160, 3840)):
        framing.layout(hw, still=False)

    [message] = caplog.messages
    assert "1920x1080" in message and "--tile" in message


def test_a_size_between_strides_is_rounded_up_aloud(caplog):
    caplog.set_level("INFO")

    assert Framing(INFO, (1080, 1920)).layout((100, 100), still=True).input_hw == (1088, 1920)
    assert "1088x1920" in caplog.text


def test_a_fixed_input_is_used_for_every_picture_and_refuses_another_size():
    fixed = ModelInfo(("thing",), imgsz=640, stride=32, input_hw=(384, 640))

    assert Framing(fixed).layout((4000, 3000), still=True).input_hw == (384, 640)
    with pytest.raises(InputError, match="fixed at 384x640"):
        Framing(fixed, 1024)
