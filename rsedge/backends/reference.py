"""ONNX Runtime on the unmodified graph: slow, and the reference for the other runners."""

from collections.abc import Iterator
from contextlib import contextmanager

from rsedge.backends.runner import BlockingRunner, Predictions
from rsedge.errors import InputError
from rsedge.imaging.letterbox import to_tensor
from rsedge.model import Model
from rsedge.structures.pixels import Image
from rsedge_calibration.session import open_session


@contextmanager
def translate_ort_errors(model: Model) -> Iterator[None]:
    """Turn ONNX Runtime's refusal of a graph into an error for the user. Its exceptions share no base class."""
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith("onnxruntime"):
            raise
        reason = " ".join(str(error).split())[-300:]
        raise InputError(f"ONNX Runtime cannot run {model.path}: {reason!r}. Export the model again.") from error


class ReferenceRunner(BlockingRunner):
    def __init__(self, model: Model) -> None:
        self.description = f"CPU (ONNX Runtime, {model.info.precision.upper()})"
        self._model = model
        with translate_ort_errors(model):
            self._session = open_session(model.graph)

    def run(self, image: Image) -> Predictions:
        with translate_ort_errors(self._model):
            return Predictions(*self._session.run(Predictions._fields, {"images": to_tensor(image[None])}))
