"""Which sizes an engine is built for. A build takes minutes, so one engine has to serve every size of a run."""

from rsedge.cuda.network import largest_batch
from rsedge.model import MAX_SIDE, ModelInfo
from rsedge.model.manifest import Profile
from rsedge.ops.framing import Framing
from rsedge.structures.layout import fit_input, round_up

# 1080p and 4K at full resolution, either way up. Each execution context reserves memory for the largest input.
_WIDE_SIDE, _MAX_AUTO_SIDE = 1920, 3840
_TUNED_SIDE = 1280


def wide_profile(info: ModelInfo, input_hw: tuple[int, int] = (1, 1)) -> Profile:
    """One input at a time, of any usual size. It is widened by doubling until it also takes `input_hw`."""
    if info.input_hw:
        return Profile(info.input_hw)
    side = _WIDE_SIDE
    if info.object_sizes:  # `auto` grows the input as the aircraft climbs, and a build then would blind it
        side = max(side, Framing(info, tile=False).allowed_size((MAX_SIDE, MAX_SIDE), _MAX_AUTO_SIDE))
    while side < max(info.imgsz, *input_hw):
        side *= 2
    side = min(round_up(side, info.stride), MAX_SIDE // info.stride * info.stride)
    tuned_hw = fit_input((9, 16), max(info.imgsz, _TUNED_SIDE), info.stride)
    return Profile((side, side), flexible=True, tuned_hw=tuned_hw)


def batch_profile(info: ModelInfo) -> Profile:
    """Several tiles or frames at once, of up to the model's own size. Larger inputs fill a GPU one at a time."""
    side = round_up(info.imgsz, info.stride)
    input_hw = info.input_hw or (side, side)
    return Profile(input_hw, info.max_batch or largest_batch(input_hw), flexible=True)
