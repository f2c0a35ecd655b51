"""The errors that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager


class RsedgeError(Exception):
    """A fault that the user can mend. Its message is one line that names the cause and the fix."""


class InputError(RsedgeError, ValueError):
    """An argument or a file is not what it must be."""


class DeviceError(RsedgeError, RuntimeError):
    """The GPU, its driver or TensorRT is missing, or has failed."""


class RunnerError(DeviceError):
    """One runner cannot build, load or correctly run a model. Another may be able to."""


class WrongResultsError(RunnerError):
    """A runner's outputs differ from the CPU's by more than rounding explains."""


class ClosedError(RsedgeError):
    """A `Runtime` was used after `close`."""

    def __init__(self, message: str = "This Runtime is closed. Make a new one") -> None:
        super().__init__(message)


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a missing import inside the block into an error that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise RsedgeError(
            f"{purpose} needs {error.name}, from the '{extra}' extra. In rsedge's folder, run: pip install '.[{extra}]'"
        ) from error


class MissingNamesError(InputError):
    """A model file has no class names, and none were given."""
