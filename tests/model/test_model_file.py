import json
import os
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import rsedge
from rsedge.cli import main
from rsedge.errors import InputError
from rsedge.export import ExportOptions, export_model
from rsedge.model import MAX_CLASSES, load_model
from rsedge.model.onnx_file import MAX_FILE_BYTES
from tests.export import spots

# Written by release 0.1.0. Users keep such files, so it is never written again: a new format gets a file of its own.
FORMAT_1 = Path(__file__).with_name("format-1.onnx")


def with_description(path, text):
    graph = spots.build_graph()
    onnx.helper.set_model_props(graph, {"rsedge": text})
    onnx.save(graph, path)
    return path


def described(**changes):
    return json.dumps(asdict(spots.INFO) | changes)


def test_a_model_of_format_1_still_runs_and_exports_from_its_stored_ranges(tmp_path):
    image, objects = spots.scene(3)

    exported = export_model(FORMAT_1, ExportOptions("int8", out=tmp_path / "int8.onnx", device="cpu"))

    assert load_model(FORMAT_1).info.int8_proven
    assert exported.verdict.stored and exported.verdict.objects == 120
    for path in (FORMAT_1, exported.model):
        with rsedge.Runtime(path, device="cpu") as runtime:
            found = runtime.detect(image)
            assert runtime.class_names == ("red", "green")
        assert sorted(np.column_stack([found.class_ids, found.boxes]).tolist()) == sorted(objects)


def test_a_description_comes_back_as_it_was_saved(model):
    assert load_model(model).info == spots.INFO


def test_keys_from_a_later_release_are_passed_over(tmp_path):
    assert load_model(with_description(tmp_path / "m.onnx", described(novelty=1))).info == spots.INFO


@pytest.mark.parametrize("where", [{"bands": [3, 2, 1]}, {"training": {"recipe": {"bands": [3, 2, 1]}}}])
def test_a_model_reads_the_bands_that_it_was_trained_on(tmp_path, where):
    path, (image, objects) = with_description(tmp_path / "m.onnx", described(**where)), spots.scene(3)
    cv2.imwrite(str(tmp_path / "blue first.png"), image[..., ::-1])

    with rsedge.Runtime(path, device="cpu") as runtime:
        [found] = (result.detections for result in runtime.stream(tmp_path / "blue first.png"))

    assert sorted(np.column_stack([found.class_ids, found.boxes]).tolist()) == sorted(objects)
    assert rsedge.Runtime(path, device="cpu", bands=(1, 2, 3)).bands == (1, 2, 3)
    run = CliRunner().invoke(main, ["run", "--model", str(path), "--source", str(tmp_path / "blue first.png")])
    assert sorted([each["class_id"], *each["box"]] for each in json.loads(run.stdout)["detections"]) == sorted(objects)


def test_opening_a_model_again_does_not_import_the_onnx_package(model):
    load_model(model)
    script = f"""
import sys
from rsedge.model import load_model
model = load_model({str(model)!r})
assert not {{"onnx", "onnxruntime", "torch"}} & set(sys.modules)
import onnx
onnx.checker.check_model(model.graph)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_file_cut_anywhere_is_refused(model):
    content = model.read_bytes()
    for length in range(len(content) - 1, -1, -7):
        os.truncate(model, length)
        with pytest.raises(InputError, match=r"cut short|no class names"):
            load_model(model)


def test_a_file_damaged_anywhere_opens_or_gets_a_clear_error(model):
    content, rng, refused = model.read_bytes(), np.random.default_rng(0), 0
    for place in rng.integers(len(content), size=300):
        damaged = bytearray(content)
        damaged[place] = rng.integers(256)
        model.unlink()
        model.write_bytes(damaged)
        try:
            assert load_model(model).graph.graph.node
        except InputError:
            refused += 1
    assert refused > 100


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.onnx", b"version https://git-lfs.github.com/spec/v1\n", "not an ONNX file"),
        ("m.onnx", b"\xff\xd8\xff\xe0", "not an ONNX file"),
        ("best.PT", b"PK\x03\x04", "training checkpoint"),
        ("best.safetensors", b"", "Name the best.onnx"),
    ],
)
def test_other_kinds_of_file_are_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load_model(tmp_path / name)


def test_a_missing_file_a_folder_and_a_huge_file_are_refused(tmp_path):
    with (tmp_path / "huge.onnx").open("wb") as sparse:
        sparse.truncate(MAX_FILE_BYTES + 1)
    for name, cause in (("none.onnx", "does not exist"), (".", "is not a file"), ("huge.onnx", "larger than 1 GiB")):
        with pytest.raises(InputError, match=cause):
            load_model(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (described(format_version=2, class_names=None), "format 2.*Upgrade rsedge"),
        ("{", "damaged description"),
        ("[" * 100_000, "damaged description"),
        ('{"format_version": 1}', "missing required field `class_names`"),
        (described(class_names=["x"] * (MAX_CLASSES + 1)), f"length <= {MAX_CLASSES}.*class_names"),
        (described(class_names="ab"), r"at `\$\.class_names"),
        (described(class_names=["a", "\ud800"]), r"at `\$\.class_names"),
        (described(stride=0), r"at `\$\.stride"),
        (described(imgsz=10**6), "<= 8192.*imgsz"),
        (described(conf=float("nan")), r"at `\$\.conf"),
        (described(ranges={"images": -1}), r"at `\$\.ranges"),
        (described(precision="int4"), r"at `\$\.precision"),
        (described(class_names=["a", "b", "c"]), "do not fit its description"),
        (described(input_hw=[64, 96]), "do not fit its description"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_wrong_description_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        load_model(with_description(tmp_path / "m.onnx", text))


@pytest.mark.parametrize("in_a_node", [False, True])
def test_weights_in_another_file_are_never_read(tmp_path, in_a_node):
    graph = spots.build_graph()
    constant = next(node for node in graph.graph.node if node.op_type == "Constant")
    tensor = constant.attribute[0].t if in_a_node else graph.graph.initializer[0]
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="weights.bin")

    with pytest.raises(InputError, match="keeps weights in another file"):
        load_model(spots.write_model(tmp_path / "m.onnx", graph))


def test_custom_operators_and_loops_are_refused(tmp_path):
    custom = onnx.helper.make_node("PyOp", ["images"], ["y"], domain="ai.onnx.contrib")
    loop = onnx.helper.make_node("Loop", ["", ""], ["y"], body=spots.build_graph().graph)
    for node in (custom, loop):
        graph = spots.build_graph()
        graph.graph.node.append(node)
        with pytest.raises(InputError, match=f"operator '{node.op_type}'"):
            load_model(spots.write_model(tmp_path / "m.onnx", graph))
