"""The convolutional blocks that every architecture is made of."""

import torch
from torch import Tensor, nn

from rsedge_train.architectures import Activation


def batch_norm(channels: int) -> nn.BatchNorm2d:
    # Imported YOLOv5 weights were trained with this epsilon.
    return nn.BatchNorm2d(channels, eps=1e-3, momentum=0.03)


def activation_layer(activation: Activation | None) -> nn.Module:
    return {"relu": nn.ReLU(inplace=True), "silu": nn.SiLU(), None: nn.Identity()}[activation]


class ConvBlock(nn.Module):
    """Convolution, batch norm, activation."""

    def __init__(
        self, inputs: int, outputs: int, activation: Activation | None, kernel: int = 1, stride: int = 1
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding=(kernel - stride + 1) // 2, bias=False)
        self.norm = batch_norm(outputs)
        self.activate = activation_layer(activation)

    def forward(self, x: Tensor) -> Tensor:
        return self.activate(self.norm(self.conv(x)))


class Bottleneck(nn.Module):
    def __init__(self, channels: int, activation: Activation, *, residual: bool) -> None:
        super().__init__()
        self.mix = ConvBlock(channels, channels, activation)
        self.spread = ConvBlock(channels, channels, activation, kernel=3)
        self.residual = residual

    def forward(self, x: Tensor) -> Tensor:
        refined = self.spread(self.mix(x))
        return x + refined if self.residual else refined


class CspStage(nn.Module):
    """The papers' C3: half of the channels pass through bottlenecks, and half go round them."""

    def __init__(
        self, inputs: int, outputs: int, activation: Activation, *, depth: int = 1, residual: bool = False
    ) -> None:
        super().__init__()
        half = outputs // 2
        self.enter = ConvBlock(inputs, half, activation)
        self.bypass = ConvBlock(inputs, half, activation)
        self.merge = ConvBlock(outputs, outputs, activation)
        self.bottlenecks = nn.Sequential(*(Bottleneck(half, activation, residual=residual) for _ in range(depth)))

    def forward(self, x: Tensor) -> Tensor:
        return self.merge(torch.cat([self.bottlenecks(self.enter(x)), self.bypass(x)], dim=1))


class PyramidPooling(nn.Module):
    """The papers' SPPF: maxima over 5, 9 and 13 cells, as three 5x5 poolings in a row."""

    def __init__(self, channels: int, activation: Activation) -> None:
        super().__init__()
        self.narrow = ConvBlock(channels, channels // 2, activation)
        self.pool = nn.MaxPool2d(5, stride=1, padding=2)
        self.merge = ConvBlock(2 * channels, channels, activation)

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.narrow(x)]
        for _ in range(3):
            levels.append(self.pool(levels[-1]))
        return self.merge(torch.cat(levels, dim=1))
