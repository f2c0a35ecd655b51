"""The whole loss: boxes, objectness and classes."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rsedge_train.losses.boxes import BoxLoss, BoxPairs
from rsedge_train.losses.targets import Targets
from rsedge_train.models.detector import BOX_AND_OBJECTNESS
from rsedge_train.models.priors import decode_boxes
from rsedge_train.recipes import BoxLossName

TERMS = ("box", "objectness", "class")
# The papers' 0.05, 1.0 and 0.5 weigh means over different things. Here all three are sums over one count, so that
# neither a crop's size nor a scene's density shifts the balance, and the box's factor of 100 keeps the papers' own.
_BOX_WEIGHT, _OBJECTNESS_WEIGHT, _CLASS_WEIGHT = 0.05 * 100, 1.0, 0.5
_MIN_POSITIVES_PER_IMAGE = 8  # keeps a batch of empty scenes from taking a great step


class DetectionLoss(nn.Module):
    def __init__(self, box_loss: BoxLossName) -> None:
        super().__init__()
        self.box_loss = BoxLoss(box_loss)

    def forward(self, logits: Tensor, targets: Targets) -> Tensor:
        """The weighted `TERMS`. Nothing here waits for the GPU."""
        rows = logits.flatten(0, 1)
        positives = rows.index_select(0, targets.indices)
        pairs = BoxPairs(decode_boxes(positives[:, :4], targets.priors), targets.boxes)

        # Objectness learns the box's IoU, so that the best placed of an object's candidates scores highest.
        objectness = rows[:, 4]
        quality = torch.zeros_like(objectness).index_copy_(0, targets.indices, pairs.iou.detach())
        counted = torch.ones_like(objectness).index_fill_(0, targets.ignored, 0.0)
        class_logits = positives[:, BOX_AND_OBJECTNESS:]
        one_hot = torch.zeros_like(class_logits).scatter_(1, targets.class_ids[:, None], 1.0)

        terms = [
            _BOX_WEIGHT * self.box_loss(pairs).sum(),
            _OBJECTNESS_WEIGHT * F.binary_cross_entropy_with_logits(objectness, quality, counted, reduction="sum"),
            _CLASS_WEIGHT * F.binary_cross_entropy_with_logits(class_logits, one_hot, reduction="sum"),
        ]
        return torch.stack(terms) / max(len(positives), _MIN_POSITIVES_PER_IMAGE * len(logits))
