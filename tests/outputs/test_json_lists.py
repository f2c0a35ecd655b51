import json
import resource
from contextlib import contextmanager

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rsedge.errors import RsedgeError
from rsedge.outputs.coco import CocoOutput
from rsedge.outputs.json_lists import JsonLists
from tests.outputs.results import result_with

LENGTHS = st.lists(st.integers(0, 1500), max_size=8)


def text(length):
    return json.dumps("x" * length).encode()


@contextmanager
def disk_of(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 1), LENGTHS), max_size=8))
def test_the_file_always_holds_what_two_plain_lists_do(tmp_path_factory, steps):
    path = tmp_path_factory.mktemp("lists") / "a.json"
    file, plain = JsonLists(path, [b'{"a":[', b',"b":[']), {"a": [], "b": []}

    for index, lengths in steps:
        slots = file.append(index, map(text, lengths))
        plain["ab"[index]] += ["x" * length for length in lengths]
        assert json.loads(path.read_bytes()) == plain
        assert all(slot.offset // 4096 == (slot.offset + slot.size - 1) // 4096 for slot in slots)
    file.close()

    assert json.loads(path.read_bytes()) == plain and b"  " not in path.read_bytes()


def test_a_record_is_changed_in_its_place_or_moved_if_it_has_outgrown_that(tmp_path):
    file = JsonLists(tmp_path / "a.json", [b'{"a":['])
    slots = file.append(0, map(text, (5, 6, 7, 8)), slack=10)

    for slot, length in zip(slots, (100, 200, 17, 1), strict=True):
        file.replace(slot, text(length))

    assert list(map(len, json.loads((tmp_path / "a.json").read_bytes())["a"])) == [100, 17, 1, 200]
    file.close()


@pytest.mark.parametrize("boxes", [0, 5])
def test_on_a_full_disk_the_coco_file_has_every_frame_that_was_written(tmp_path, boxes):
    output, written = CocoOutput(tmp_path / "a.json"), 0

    with disk_of(60_000):
        with pytest.raises(RsedgeError, match="Cannot write"):
            for written in range(10_000):
                output.write(result_with([(1, 2, 3, 4)] * boxes, index=written))
        output.close()

    coco = json.loads((tmp_path / "a.json").read_bytes())
    assert len(coco["images"]) >= written > 20 and len(coco["annotations"]) == written * boxes
    assert [path.name for path in tmp_path.iterdir()] == ["a.json"]
