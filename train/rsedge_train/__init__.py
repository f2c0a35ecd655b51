"""Training for rsedge. This is the only package that imports torch."""

from typing import TYPE_CHECKING

from rsedge.errors import needs_extra

if TYPE_CHECKING:
    from rsedge_train.architectures import Activation
    from rsedge_train.models.detector import Detector


def build_model(
    arch: str,
    num_classes: int,
    *,
    activation: "Activation | None" = None,
    attention: bool | None = None,
    pruned: bool | None = None,
) -> "Detector":
    """An untrained detector. `attention` (RCA or MAB) and `pruned` switch one method of the named architecture."""
    from rsedge_train.architectures import architecture

    with needs_extra("train", "Building a model"):
        from rsedge_train.models.detector import Detector

    return Detector(architecture(arch, activation, attention, pruned), num_classes)
