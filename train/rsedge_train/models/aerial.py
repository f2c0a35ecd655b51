"""rsedge's own backbone and neck, made for accuracy per INT8 millisecond.

Nearly all its work is in dense 3x3 convolutions, which INT8 hardware runs at its peak. It has few layers, no
concatenations before the coarsest map and no attention, since all of those wait for memory and not for arithmetic.
"""

from torch import Tensor, nn

from rsedge_train.architectures import Activation, Architecture
from rsedge_train.models.blocks import ConvBlock, PyramidPooling, activation_layer


class ResidualBlock(nn.Module):
    def __init__(self, channels: int, activation: Activation) -> None:
        super().__init__()
        self.first = ConvBlock(channels, channels, activation, kernel=3)
        self.second = ConvBlock(channels, channels, None, kernel=3)
        self.activate = activation_layer(activation)

    def forward(self, x: Tensor) -> Tensor:
        return self.activate(x + self.second(self.first(x)))


class ResidualStage(nn.Module):
    def __init__(self, inputs: int, outputs: int, activation: Activation) -> None:
        super().__init__()
        self.halve = ConvBlock(inputs, outputs, activation, kernel=3, stride=2)
        self.block = ResidualBlock(outputs, activation)

    def forward(self, x: Tensor) -> Tensor:
        return self.block(self.halve(x))


class TopDownSum(nn.Module):
    """Carry context to the next finer map. A sum halves the next layer's work, where a concatenation would not."""

    def __init__(self, coarse: int, fine: int, activation: Activation) -> None:
        super().__init__()
        self.narrow = ConvBlock(coarse, fine, activation)
        self.double_size = nn.Upsample(scale_factor=2.0)
        self.blend = ConvBlock(fine, fine, activation, kernel=3)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.blend(fine + self.double_size(self.narrow(coarse)))


class AerialBody(nn.Module):
    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        c2, c3, c4, c5 = (factor * arch.width for factor in (1, 2, 3, 4))
        activation, self.head_channels = arch.activation, (c3, c4, c5)
        self.stem = ConvBlock(3, c2, activation, kernel=8, stride=4)
        self.stage2 = ConvBlock(c2, c2, activation, kernel=3)
        self.stage3 = ResidualStage(c2, c3, activation)
        self.stage4 = ResidualStage(c3, c4, activation)
        self.stage5 = ResidualStage(c4, c5, activation)
        self.pyramid = PyramidPooling(c5, activation)
        self.down4 = TopDownSum(c5, c4, activation)
        self.down3 = TopDownSum(c4, c3, activation)
        self.towers = nn.ModuleList(ConvBlock(each, each, activation, kernel=3) for each in self.head_channels)

    def forward(self, images: Tensor) -> list[Tensor]:
        p3 = self.stage3(self.stage2(self.stem(images)))
        p4 = self.stage4(p3)
        p5 = self.pyramid(self.stage5(p4))
        p4 = self.down4(p5, p4)
        return [tower(each) for tower, each in zip(self.towers, (self.down3(p4, p3), p4, p5), strict=True)]
