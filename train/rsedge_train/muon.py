"""Muon: momentum whose update is orthogonalised, so that every direction of a weight matrix learns at one pace.

torch's own takes only 2-D weights, and computes in bfloat16 even on processors that emulate it.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_NEWTON_SCHULZ_STEPS, _NEWTON_SCHULZ_TERMS = 5, (3.4445, -4.775, 2.0315)
_ADAMW_RMS = 0.2  # updates are scaled to the size of AdamW's, so that the two can share a rate and a decay


def orthogonalise(matrices: Tensor) -> Tensor:
    """(B, rows, columns) with the same singular vectors, and singular values of about 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    linear, cubic, quintic = _NEWTON_SCHULZ_TERMS
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x


class Muon(torch.optim.Optimizer):
    """For convolutions' weights, each taken as a matrix with a row for each filter."""

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        [group] = self.param_groups
        by_shape = defaultdict(list)
        for weight in group["params"]:
            if "momentum" not in self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
            nesterov = weight.grad.lerp(self.state[weight]["momentum"].lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)
            # With the channels last, as they lie in memory, nothing is copied.
            by_shape[weight.shape].append((weight.permute(0, 2, 3, 1), nesterov.permute(0, 2, 3, 1).flatten(1)))
        for pairs in by_shape.values():
            weights, directions = zip(*pairs, strict=True)
            updates = orthogonalise(torch.stack(directions).to(self._dtype))
            step_size = group["lr"] * _ADAMW_RMS * max(updates.shape[1:]) ** 0.5
            for weight, update in zip(weights, updates, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.view_as(weight), alpha=step_size)
