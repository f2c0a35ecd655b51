"""ONNX Runtime on the unmodified graph: slow, and the reference for the other back ends."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from rsedge.errors import InputError
from rsedge.imaging.letterbox import letterbox, to_bgr, to_tensor
from rsedge.model import Model
from rsedge.ops.nms import apply_nms
from rsedge.structures.detections import Detections
from rsedge.structures.layout import Layout
from rsedge.structures.pixels import DeviceImage, Pixels
from rsedge.structures.suppression import Suppression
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


class ReferenceBackend:
    concurrency = 2  # one picture is prepared and suppressed while another is in the network

    def __init__(self, model: Model, suppression: Suppression) -> None:
        self.description = f"CPU (ONNX Runtime, {model.info.precision.upper()})"
        self._model = model
        with translate_ort_errors(model):
            self._session = open_session(model.graph)
        self._suppression = suppression

    def detect(self, pictures: Sequence[Pixels], layout: Layout) -> list[Detections]:
        return [self._detect_one(picture, layout) for picture in pictures]

    def _detect_one(self, picture: Pixels, layout: Layout) -> Detections:
        if isinstance(picture, DeviceImage):
            raise InputError("ONNX Runtime cannot read a frame in GPU memory. Copy it to the host first.")
        image = to_bgr(picture)
        inputs = (to_tensor(letterbox(image, view, layout.input_hw)[None]) for view in layout.views)
        with translate_ort_errors(self._model):
            outputs = [self._session.run(["boxes", "scores"], {"images": tensor}) for tensor in inputs]
        boxes, scores = (np.concatenate(parts) for parts in zip(*outputs, strict=True))
        return apply_nms(boxes, scores, layout, self._suppression)

    def close(self) -> None:
        """It holds no device."""
