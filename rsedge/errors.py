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
        raise RsedgeError(f"{purpose} needs {error.name}, from the '{extra}' extra. {how_to_add(extra)}") from error


def how_to_add(extra: str) -> str:
    """The command that installs an extra, or with "" the core. An install from a wheel or a git URL has no folder."""
    import json
    from importlib.metadata import distributions

    records = (each.read_text("direct_url.json") for each in distributions(name="rsedge"))
    origin = json.loads(next(records, None) or "{}")
    extras = f"[{extra}]" if extra else ""
    if "url" not in origin or "dir_info" in origin:
        return f"In rsedge's folder, run: pip install '.{extras}'"
    vcs = origin.get("vcs_info")
    url = f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}" if vcs else origin["url"]
    return f"Run: pip install 'rsedge{extras} @ {url}'"


class MissingNamesError(InputError):
    """A model file has no class names, and none were given."""
