"""The bundled models, as they run."""

from dataclasses import replace

from rsedge.model.loading import load_model
from rsedge.model.model import Model
from rsedge.util import cache


def bundled_model(name: str | None = None) -> Model:
    """As INT8 if that passed the accuracy gate when its ranges were stored."""
    model = load_model(name)
    if not model.info.int8_proven:
        return model
    # Quantising takes longer than all the rest of start-up, and loads libraries that are not needed afterwards.
    key = cache.key_of("int8", model.content, packages=("rsedge.model", "rsedge_calibration"))
    if (content := cache.load(key)) is None:
        from rsedge.model.precision import int8_model

        content = int8_model(model).content
        cache.store(key, content)
    return Model(model.path, replace(model.info, precision="int8"), content, float_source=model)
