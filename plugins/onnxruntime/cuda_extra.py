"""Adds the package in this folder to rsedge's `cuda` extra. A requirement cannot name a folder by a relative path."""

from pathlib import Path


def dynamic_metadata(settings: object, project: object) -> dict[str, object]:
    folder = Path(__file__).resolve().parent.as_uri()
    wheel_exists = "sys_platform == 'linux' and platform_machine == 'x86_64'"
    return {"optional-dependencies": {"cuda": [f"rsedge-onnxruntime-cuda @ {folder} ; {wheel_exists}"]}}
