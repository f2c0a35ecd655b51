"""Starting from weights that were trained before."""

import copy
import logging
import re
from dataclasses import dataclass
from pathlib import Path

import torch
from onnx import numpy_helper
from torch import Tensor, nn

from rsedge.datasets import find_class
from rsedge.errors import InputError
from rsedge.model import load_model
from rsedge.model.catalogue import bundled_name, group_members
from rsedge_train.architectures import architecture
from rsedge_train.checkpoints import load_checkpoint
from rsedge_train.data.labels import Sizes
from rsedge_train.models.attention import CoordinateAttention
from rsedge_train.models.blocks import ConvBlock
from rsedge_train.models.detector import Detector
from rsedge_train.onnx_graph import STORED_SUFFIX
from rsedge_train.yolov5_import import import_yolov5

logger = logging.getLogger(__name__)

_FILTER_RMS = 0.1  # about where Muon and weight decay leave a filter in a long run


@dataclass(frozen=True, eq=False)
class Pretrained:
    model: Detector
    class_names: tuple[str, ...]

    def class_like(self, name: str) -> int | None:
        """The class of that name or meaning, or else the first of that group."""
        own = find_class(name, self.class_names)
        return next(iter(group_members(name, self.class_names)), None) if own is None else own


def load_pretrained(source: str | Path) -> Pretrained:
    """From a bundled model's name, a model file or a checkpoint of rsedge's, or a YOLOv5 .pt file."""
    if name := bundled_name(source):
        return _from_onnx(name)
    path = Path(source)
    if not path.is_file():
        raise InputError(
            f"There is no file {path}. --init takes a bundled model, none, or a .safetensors, .onnx or .pt file"
        )
    if path.suffix.lower() == ".onnx":
        return _from_onnx(path)
    if path.suffix.lower() == ".pt":
        return Pretrained(*import_yolov5(path))
    checkpoint = load_checkpoint(path)
    return Pretrained(checkpoint.detector(), checkpoint.state.class_names)


@torch.no_grad()
def _from_onnx(path: str | Path) -> Pretrained:
    """The file has batch norm folded into its convolutions, so here each norm only adds the folded bias."""
    file = load_model(path)
    stored = {each.name: torch.tensor(numpy_helper.to_array(each)) for each in file.graph.graph.initializer}
    try:
        model = Detector(architecture(**file.info.training["architecture"]), len(file.info.class_names))
        for name, buffer in model.heads.named_buffers():
            buffer.copy_(torch.tensor(file.info.training[name]))
        for name, conv, norm in _convolutions(model):
            conv.weight.copy_(stored[f"{name}.weight{STORED_SUFFIX}"])
            bias = stored.get(f"{name}.bias", torch.tensor(0.0))  # the exporter leaves out a bias of zeros
            if norm is not None:
                norm.weight.fill_((1 + norm.eps) ** 0.5)
                norm.bias.copy_(bias)
            if conv.bias is not None:
                conv.bias.copy_(torch.tensor(0.0) if norm else bias)
    except (KeyError, RuntimeError, TypeError) as error:
        raise InputError(f"--init needs the best.onnx that `rsedge train` wrote, and {file.path} is not one") from error
    return Pretrained(model.eval(), file.info.class_names)


def _convolutions(model: Detector) -> list[tuple[str, nn.Conv2d, nn.BatchNorm2d | None]]:
    """Each with its name in the ONNX graph, and the batch norm that follows it."""
    normed = {
        block.conv: (f"{name}.conv" if isinstance(block, ConvBlock) else f"{name}.row_conv", block.norm)
        for name, block in model.named_modules()
        if isinstance(block, ConvBlock | CoordinateAttention)
    }
    return [
        (normed[conv][0], conv, normed[conv][1]) if conv in normed else (name, conv, None)
        for name, conv in model.named_modules()
        if isinstance(conv, nn.Conv2d)
    ]


@torch.no_grad()
def transfer(source: Pretrained, model: Detector, class_names: tuple[str, ...], box_sizes: Sizes) -> bool:
    """Copy every layer that fits. Returns whether the heads and their anchors did; classes carry over by name."""
    theirs = source.model.body.state_dict()
    fitting = {
        name: theirs[name]
        for name, ours in model.body.state_dict().items()
        if name in theirs and theirs[name].shape == ours.shape
    }
    # A batch norm is of no use without the convolution that it was trained with.
    fitting = {name: each for name, each in fitting.items() if re.sub(r"norm\.\w+$", "conv.weight", name) in fitting}
    if "stem.conv.weight" not in fitting:
        raise InputError(f"--init holds a {source.model.arch.name}, whose layers do not fit a {model.arch.name}")
    model.body.load_state_dict(fitting, strict=False)
    share = sum(map(torch.numel, fitting.values())) / sum(map(torch.numel, model.body.state_dict().values()))

    heads_fit = source.model.arch.family == model.arch.family and source.model.heads.reaches(box_sizes)
    if heads_fit:
        their_ids = {index: source.class_like(name) for index, name in enumerate(class_names)}
        model.heads.copy_from(source.model.heads, {ours: each for ours, each in their_ids.items() if each is not None})
    logger.info("Took %.0f%% of the body's weights, %s the heads", 100 * share, "and" if heads_fit else "but not")
    return heads_fit


@torch.no_grad()
def equalise_filters(source: Pretrained) -> Pretrained:
    """The same network, with every filter of one size. Folding leaves some 70 times as large as others, and a filter
    under a batch norm learns at a pace that falls with its size.
    """
    model = copy.deepcopy(source.model)
    for block in model.modules():
        if isinstance(block, ConvBlock):
            norm, gain = block.norm, _FILTER_RMS / block.conv.weight.square().mean(dim=(1, 2, 3)).sqrt().clamp(min=1e-4)
            assert norm.running_mean is not None
            block.conv.weight *= gain[:, None, None, None]
            norm.running_mean *= gain
            norm.weight.div_(gain)
    return Pretrained(model, source.class_names)


@torch.no_grad()
def recalibrate_batch_norm(model: Detector, images: Tensor) -> None:
    """Give each batch norm the statistics of `images`, without changing what a trained one computes.

    Training normalises by the batch. Were the stored statistics far from it, as those of another data set or of a
    folded model are, the first step would wreck what the weights have learnt.
    """

    def settle(norm: nn.Module, inputs: tuple[Tensor]) -> None:
        assert isinstance(norm, nn.BatchNorm2d) and norm.running_mean is not None and norm.running_var is not None
        variance, mean = torch.var_mean(inputs[0], dim=(0, 2, 3), correction=0)
        if norm.bias.any():  # a new layer's is zero; its faint output is for the norm to raise, not to preserve
            gain = norm.weight / (norm.running_var + norm.eps).sqrt()
            norm.bias.add_(gain * (mean - norm.running_mean))
            norm.weight.copy_(gain * (variance + norm.eps).sqrt())
        norm.running_mean.copy_(mean)
        norm.running_var.copy_(variance)

    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    hooks = [norm.register_forward_pre_hook(settle) for norm in norms]
    model.eval()(images)
    for hook in hooks:
        hook.remove()
