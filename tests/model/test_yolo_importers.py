"""The other tools' output layouts, rebuilt by hand on the small detector."""

import numpy as np
import onnx
import pytest

import rsedge
from rsedge.errors import InputError
from rsedge.export import ExportOptions, export_model
from rsedge.model import load_model
from rsedge_calibration import to_fp16
from rsedge_calibration.session import open_session
from tests.export import spots

CENTRES = """
    half = Constant<value = float {4}>()
    centres = Sub(ends, half)
"""
V8 = CENTRES + "output0 = Concat<axis = 1>(centres, sizes, classes)"
V5 = f"""{CENTRES}
    objectness = ReduceMax<axes = [1]>(classes)
    given_object = Div(classes, objectness)
    fields = Concat<axis = 1>(centres, sizes, objectness, given_object)
    output0 = Transpose<perm = [0, 2, 1]>(fields)
"""
NMS_FREE = """
    fields = Concat<axis = 1>(corners, classes)
    rows = Transpose<perm = [0, 2, 1]>(fields)
    widths = Constant<value = int64[2] {4, 2}>()
    all_boxes, all_scores = Split<axis = -1>(rows, widths)
    best = ReduceMax<axes = [2]>(all_scores)
    k = Constant<value = int64[1] {5}>()
    top, places = TopK<axis = 1>(best, k)
    four = Constant<value = int64[3] {1, 1, 4}>()
    box_places = Tile(places, four)
    top_boxes = GatherElements<axis = 1>(all_boxes, box_places)
    best_class = ArgMax<axis = 2>(all_scores)
    top_ids = GatherElements<axis = 1>(best_class, places)
    top_classes = Cast<to = 1>(top_ids)
    output0 = Concat<axis = -1>(top_boxes, top, top_classes)
"""
NAMES = "{0: 'red', 1: 'green'}"
ULTRALYTICS = {"names": NAMES, "task": "detect", "stride": "16", "imgsz": "[96, 96]", "license": "AGPL-3.0"}
STATIC, DYNAMIC = "1, 3, 64, 96", "b, 3, h, w"
EXPORTS = {
    "yolov5": (V5, STATIC, "1, 96, 7", 12, {"names": "['red', 'green']", "stride": "16"}),
    "yolov5 dynamic": (V5, DYNAMIC, "b, n, 7", 17, {"names": NAMES, "stride": "16"}),
    "v8": (V8, STATIC, "1, 6, 96", 17, ULTRALYTICS),
    "v8 dynamic": (V8, DYNAMIC, "b, 6, n", 20, ULTRALYTICS),
    "v8 unsimplified": (V8, DYNAMIC, "b, c, n", 13, ULTRALYTICS),
    "nms-free": (NMS_FREE, STATIC, "1, 5, 6", 17, ULTRALYTICS),
    "nms-free dynamic": (NMS_FREE, DYNAMIC, "b, k, f", 17, ULTRALYTICS),
}


def write(path, head, input_shape, output_shape, opset, metadata):
    signature = f"(float[{input_shape}] images) => (float[{output_shape}] output0)"
    graph = spots.build_graph(signature, head, batch=int(input_shape == STATIC), opset=opset)
    onnx.helper.set_model_props(graph, metadata)
    onnx.save(graph, path)
    return path


def found_in(path, seed):
    with rsedge.Runtime(path, device="cpu", imgsz=96) as runtime:
        found = runtime.detect(spots.scene(seed)[0])
    return sorted(np.column_stack([found.class_ids, found.boxes]).round().astype(int).tolist())


@pytest.mark.parametrize("export", EXPORTS)
def test_each_layout_gives_the_networks_boxes_and_scores_for_any_batch(tmp_path, export):
    model = load_model(write(tmp_path / "other.onnx", *EXPORTS[export]))
    batch = {"images": np.concatenate([spots.tensor(seed) for seed in range(3)])}

    found = open_session(model.graph).run(["boxes", "scores"], batch)

    for ours, expected in zip(found, open_session(spots.build_graph()).run(None, batch), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-5)
    assert model.info.class_names == ("red", "green")
    assert model.info.nms_free == export.startswith("nms-free")
    assert model.info.input_hw == ((64, 96) if EXPORTS[export][1] == STATIC else None)


@pytest.mark.parametrize("export", ["yolov5", "v8 dynamic", "nms-free"])
def test_another_tools_model_runs_and_exports_as_int8(tmp_path, data, export):
    path = write(tmp_path / "other.onnx", *EXPORTS[export])

    exported = export_model(path, ExportOptions("int8", data=data, device="cpu"))

    assert exported.verdict.runs[1].map == 1
    # All twelve, though the NMS-free head kept only five.
    assert found_in(path, 5) == found_in(exported.model, 5) == sorted(spots.scene(5)[1])


@pytest.mark.parametrize("extra", [[1, 1, 8, 12, 7], [1, 1, 8, 84]], ids=["raw head", "masks"])
def test_yolov5s_raw_heads_are_passed_over_and_other_outputs_are_not(tmp_path, extra):
    head = f"{V5} dims = Constant<value_ints = {extra}>() \n extra = Reshape(output0, dims)"
    graph = onnx.load(path := write(tmp_path / "other.onnx", head, *EXPORTS["yolov5"][1:]))
    graph.graph.output.append(onnx.helper.make_tensor_value_info("extra", onnx.TensorProto.FLOAT, extra))
    onnx.save(graph, path)

    if len(extra) == 5:
        assert found_in(path, 1) == sorted(spots.scene(1)[1])
    else:
        with pytest.raises(InputError, match="layout that rsedge does not know"):
            load_model(path)


def test_an_export_keeps_the_models_licence(tmp_path):
    exported = export_model(write(tmp_path / "other.onnx", *EXPORTS["v8"]), ExportOptions(device="cpu"))

    assert {entry.key: entry.value for entry in onnx.load(exported.model).metadata_props}["license"] == "AGPL-3.0"


def test_a_half_precision_export_is_read(tmp_path):
    path = write(tmp_path / "other.onnx", *EXPORTS["v8 dynamic"])
    graph = to_fp16(onnx.load(path))
    graph.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    onnx.save(graph, path)

    assert found_in(path, 1) == sorted(spots.scene(1)[1])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"names": "{0: 'only'}"}, "model of 2 classes, but there are 1 names"),
        ({"task": "pose"}, "is a 'pose' model"),
        ({"names": ""}, "no class names"),
        ({"names": "[" * 10_000}, "no class names"),
    ],
)
def test_an_unknown_layout_is_refused_with_the_shapes_found(tmp_path, changes, cause):
    path = write(tmp_path / "other.onnx", V8, STATIC, "1, 6, 96", 17, ULTRALYTICS | changes)

    with pytest.raises(InputError, match=cause) as caught:
        load_model(path)

    assert "'output0' [1, 6, 96]" in str(caught.value)


def test_class_names_are_read_and_never_run(tmp_path):
    names = f"[open({str(tmp_path / 'ran')!r}, 'w').name, 'green']"

    with pytest.raises(InputError, match="no class names"):
        load_model(write(tmp_path / "other.onnx", V8, STATIC, "1, 6, 96", 17, ULTRALYTICS | {"names": names}))

    assert not (tmp_path / "ran").exists()
