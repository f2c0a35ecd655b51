"""ONNX Runtime's failures, as errors for the user."""

from collections.abc import Iterator
from contextlib import contextmanager

from rsedge.errors import InputError, RsedgeError
from rsedge.model.model import Model
from rsedge_calibration.session import OnnxRuntimeUnusableError


@contextmanager
def translate_ort_errors(model: Model) -> Iterator[None]:
    try:
        yield
    except OnnxRuntimeUnusableError as error:
        raise RsedgeError(str(error)) from error
    except Exception as error:
        if not is_ort_error(error):
            raise
        raise InputError(f"ONNX Runtime cannot run {model.path}: {gist(error)!r}. Export the model again.") from error


def is_ort_error(error: Exception) -> bool:
    """Its exceptions share no base class."""
    return type(error).__module__.startswith("onnxruntime")


def gist(error: Exception) -> str:
    """The end of its message, on one line. The start names C++ functions."""
    return " ".join(str(error).split())[-300:]
