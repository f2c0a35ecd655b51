"""ONNX Runtime on the unmodified graph: slow, and the reference for the other runners."""

from rsedge.backends.runner import BlockingRunner, Predictions
from rsedge.imaging.letterbox import to_tensor
from rsedge.model import Model
from rsedge.model.ort_errors import translate_ort_errors
from rsedge.structures.pixels import Image
from rsedge_calibration.session import open_session


class ReferenceRunner(BlockingRunner):
    def __init__(self, model: Model) -> None:
        self.description = f"CPU (ONNX Runtime, {model.info.precision.upper()})"
        self.model = model
        with translate_ort_errors(model):
            self._session = open_session(model.graph)

    def run(self, image: Image) -> Predictions:
        with translate_ort_errors(self.model):
            return Predictions(*self._session.run(Predictions._fields, {"images": to_tensor(image[None])}))
