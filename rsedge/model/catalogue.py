"""The bundled models by name, and the groups that their classes form. It imports nothing heavy, for the CLI's sake."""

from collections.abc import Sequence
from pathlib import Path

WEIGHTS = Path(__file__).parent / "weights"
DEFAULT_MODEL = "drone"
BUNDLED_CLASSES = {
    "drone": ("person", "bicycle", "motorcycle", "tricycle", "car", "van", "truck", "bus"),
    "thermal": ("person", "car", "bicycle"),
    "satellite": (
        *("airplane", "ship", "storage tank", "baseball diamond", "tennis court", "basketball court"),
        *("ground track field", "harbor", "bridge", "vehicle"),
    ),
}
CLASS_GROUPS = {"vehicle": ("car", "van", "truck", "bus")}


def bundled_name(model: object) -> str | None:
    """The bundled model that a user's argument means, if any. A `Path` always means a file."""
    name = DEFAULT_MODEL if model is None else isinstance(model, str) and model.strip().lower()
    return name if name in BUNDLED_CLASSES else None


def group_members(name: str, class_names: Sequence[str]) -> list[int]:
    """The ids of those of `class_names` that belong to the group `name`."""
    members = CLASS_GROUPS.get(name.strip().casefold(), ())
    return [class_id for class_id, each in enumerate(class_names) if each.casefold() in members]
