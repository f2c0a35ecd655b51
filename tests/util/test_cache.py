import importlib
import os
import pwd
from pathlib import Path

import pytest

from fixtures.spots import spot_model, spotted
from rsedge import Runtime
from rsedge.backends.openvino import compiling
from rsedge.util import cache
from tests.runtime.results import assert_identical

PICTURE = spotted(0, (72, 128))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RSEDGE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "compiled"


def detect(model=None, **settings):
    with Runtime(model or spot_model(), device="cpu", **settings) as runtime:
        return runtime.detect(PICTURE)


def test_a_second_runtime_starts_from_the_cache_even_with_another_threshold(folder, monkeypatch):
    first = detect()
    monkeypatch.setattr(compiling, "_for_canvas", None)

    assert_identical(detect(), first)
    assert 0 < len(detect(conf=0.5)) < len(first)


def test_other_weights_are_not_served_from_the_cache(folder):
    assert detect(spot_model(gain=0.8)).scores[0] == pytest.approx(0.8 * detect().scores[0])


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-99] + bytes([data[-99] ^ 1]) + data[-98:],
    ],
    ids=["empty", "cut short", "one bit"],
)
def test_a_damaged_entry_is_made_again(folder, damage):
    first = detect()
    [entry] = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.load(entry.name) is None

    assert_identical(detect(), first)
    assert cache.load(entry.name) is not None


def test_an_intact_entry_that_openvino_refuses_is_made_again(folder):
    first = detect()
    [entry] = folder.iterdir()
    cache.store(entry.name, b"from another build")

    assert_identical(detect(), first)


def test_a_cache_that_cannot_be_written_is_no_error(folder):
    folder.parent.write_text("a file where the folder should be")

    assert len(detect()) > 0


def test_a_user_with_no_home_folder_is_no_error(monkeypatch):
    for name in ("RSEDGE_CACHE", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)

    assert len(detect()) > 0


def test_the_entries_used_longest_ago_make_room(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 2500)
    used, unused, new = (cache.key_of(name, packages=()) for name in ("used", "unused", "new"))
    for age, key in enumerate((used, unused)):
        cache.store(key, bytes(1000))
        os.utime(folder / key, (age, age))
    cache.load(used)

    cache.store(new, bytes(1000))

    assert {entry.name for entry in folder.iterdir()} == {used, new}


def test_a_key_changes_with_the_code_that_makes_the_entry(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "maker").mkdir()
    keys = set()
    for version in range(2):
        (tmp_path / "maker" / "__init__.py").write_text(f"VERSION = {version}")
        keys.add(cache.key_of("same", packages=["maker"]))

    assert len(keys) == 2


@pytest.mark.parametrize("package", ["rsedge.backends.openvino", "rsedge_calibration"])
def test_a_change_in_any_code_that_shapes_a_compiled_model_compiles_it_again(folder, monkeypatch, package):
    detect()
    edited, read_bytes = Path(importlib.import_module(package).__file__), Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read_bytes(path) + (b"#" if path == edited else b""))

    detect()

    assert len(list(folder.iterdir())) == 2
