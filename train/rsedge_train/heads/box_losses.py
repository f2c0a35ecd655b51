"""The box losses of both papers and their baselines. docs/methods.md gives the formulas."""

import math

import torch
from torch import Tensor, nn

from rsedge_train.recipes import BoxLossName

_TINY = 1e-7
_MEAN_MOMENTUM = 0.01
_FOCUS_BASE, _FOCUS_PEAK = 1.9, 3.0  # Wise-IoU's alpha and delta


class BoxPairs:
    """The geometry of (N, 4) xyxy predictions against their targets."""

    def __init__(self, predicted: Tensor, target: Tensor) -> None:
        (low, high), (target_low, target_high) = predicted.chunk(2, dim=1), target.chunk(2, dim=1)
        self.size, self.target_size = high - low, target_high - target_low
        self.offset = (low + high - target_low - target_high) / 2
        self.enclosing = torch.maximum(high, target_high) - torch.minimum(low, target_low)
        shared = _area((torch.minimum(high, target_high) - torch.maximum(low, target_low)).clamp(min=0))
        self.iou = shared / (_area(self.size) + _area(self.target_size) - shared + _TINY)

    def ciou(self) -> Tensor:
        aspect = (2 / math.pi * (_angle(self.target_size) - _angle(self.size))).square()
        balance = (aspect / (1 - self.iou + aspect + _TINY)).detach()
        return self.iou - self.offset.square().sum(1) / self.enclosing.square().sum(1) - balance * aspect

    def siou(self) -> Tensor:
        gamma = 2 - 2 * _area(self.offset).abs() / (self.offset.square().sum(1) + _TINY)
        distance = 1 - torch.exp(-gamma[:, None] * (self.offset / self.enclosing).square())
        shape = 1 - torch.exp(-(self.size - self.target_size).abs() / torch.maximum(self.size, self.target_size))
        return self.iou - (distance + shape.pow(4)).sum(1) / 2

    def distance_attention(self) -> Tensor:
        return torch.exp(self.offset.square().sum(1) / self.enclosing.detach().square().sum(1))


def _area(size: Tensor) -> Tensor:
    # Not prod(), whose gradient waits for the GPU to say whether there is a zero.
    return size[:, 0] * size[:, 1]


def _angle(size: Tensor) -> Tensor:
    return torch.atan(size[:, 0] / (size[:, 1] + _TINY))


class BoxLoss(nn.Module):
    running_mean: Tensor  # of the IoU term; training state, so it is in the checkpoint

    def __init__(self, name: BoxLossName) -> None:
        super().__init__()
        self.name = name
        self.register_buffer("running_mean", torch.tensor(1.0))

    def forward(self, pairs: BoxPairs) -> Tensor:
        """(N,) losses."""
        if self.name == "ciou":
            return 1 - pairs.ciou()
        if self.name == "siou":
            return 1 - pairs.siou()
        iou_term = 1 - (pairs.iou.pow(3) if self.name == "awiou" else pairs.iou)
        return self._focus(iou_term.detach()) * pairs.distance_attention() * iou_term

    def _focus(self, iou_term: Tensor) -> Tensor | float:
        if self.name == "wiou1":
            return 1.0
        outlierness = iou_term / self.running_mean
        if len(iou_term):
            # An overflow in half precision costs one step; in the mean it would cost the run.
            self.running_mean.lerp_(iou_term.mean().nan_to_num(1.0), _MEAN_MOMENTUM)
        if self.name == "wiou2":
            return outlierness.sqrt()
        return outlierness / (_FOCUS_PEAK * _FOCUS_BASE ** (outlierness - _FOCUS_PEAK))
