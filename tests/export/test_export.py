import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

import rsedge
from rsedge.cli import main
from rsedge.datasets import load_dataset
from rsedge.export import ExportOptions, Verdict, store_ranges
from rsedge.export.verdict import Run
from rsedge.model import load_model, save_model
from rsedge.model.onnx_file import shape_of
from rsedge.model.precision import int8_model
from rsedge_calibration import DEFAULT_METHOD
from tests.export import spots


def export(model, *arguments):
    return CliRunner().invoke(main, ["export", "--device", "cpu", "--model", *map(str, (model, *arguments))])


def exported(model, *arguments):
    result = export(model, "--json", *arguments)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def refusal(model, *arguments):
    before = {path: path.read_bytes() for path in model.parent.iterdir() if path.is_file()}
    result = export(model, *arguments)
    assert result.exit_code != 0 and isinstance(result.exception, SystemExit), result.output
    assert {path: path.read_bytes() for path in model.parent.iterdir() if path.is_file()} == before
    return result.output


def trained(path, data, **arguments):
    """A model as training leaves it."""
    graph = spots.build_graph(**arguments)
    save_model(graph, store_ranges(graph, spots.INFO, load_dataset(data)), path)
    return path


def test_with_labels_the_loss_is_measured_on_the_unadapted_file_and_on_what_will_run(model, data):
    result = export(model, "--int8", "--data", data)

    report = json.loads(model.with_name("spots.int8.report.json").read_text())
    names = [run["name"] for run in report["runs"]]
    assert names[:2] == ["CPU (ONNX Runtime, FP32)", "CPU (ONNX Runtime, INT8)"] and "OpenVINO" in names[2]
    assert all(run["map"] == run["small_ap"] == run["recall"] == 1 for run in report["runs"])
    assert (report["against"], report["images"], report["small_objects"]) == ("labels", 10, 120)
    assert report["passed"] and not report["stored"] and report["calibration"] == "mse ranges from 12 images"
    assert all(name in result.stdout for name in names) and "small AP" in result.stdout
    assert "No engine was built" in result.stderr and "rsedge export --model spots.int8.onnx --int8" in result.stderr
    assert load_model(report["model"]).info.int8_report["runs"] == report["runs"]


def test_without_labels_agreement_is_measured_on_images_held_out(model, tmp_path):
    report = exported(model, "--int8", "--calib", spots.write_images(tmp_path / "flight", range(16)), "--method", "max")

    assert (report["against"], report["images"], report["objects"]) == ("float model", 4, 48)
    assert report["calibration"] == "max ranges from 12 images" and report["passed"]


def test_with_no_images_the_stored_figures_are_shown_as_such(tmp_path, data):
    result = export(trained(tmp_path / "best.onnx", data), "--int8")

    assert "Measured earlier, and stored in the model: 120 objects in 10 images" in result.stdout
    assert "nothing was measured on this export" in result.stderr
    assert load_model(tmp_path / "best.int8.onnx").content == int8_model(load_model(tmp_path / "best.onnx")).content


def test_a_deliberately_bad_calibration_is_caught_and_the_earlier_export_survives(model, data, tmp_path):
    exported(model, "--int8", "--data", data)
    night = spots.write_images(tmp_path / "night", range(8), brightness=0.05)

    output = refusal(model, "--int8", "--calib", night, "--data", data)

    assert "points of mAP, and the limit is 1. Nothing was written" in output
    assert "With 3 of 6 layers in FP16" in output and "Failed, with --max-drop 1" in output


def test_scores_that_are_squeezed_but_keep_their_ranking_are_caught(model, data, tmp_path):
    dusk = spots.write_images(tmp_path / "dusk", range(8), brightness=0.4)

    result = export(model, "--int8", "--calib", dusk, "--data", data, "--json")

    report = json.loads(result.stdout)
    assert result.exit_code == 1 and not report["passed"]
    assert report["runs"][1]["map"] > 0.99 and report["runs"][1]["recall"] < 0.5
    assert len(report["failures"]) == 1 and "recall" in report["failures"][0]


@pytest.mark.parametrize(
    ("against", "small_objects", "drops", "failure"),
    [
        ("labels", 100, {"map": 0.9, "map50": 5, "small_ap": 1.9, "recall": 1.9}, None),
        ("labels", 100, {"map": 1.1}, "mAP"),
        ("labels", 100, {"map": float("nan")}, "mAP"),
        ("labels", 100, {"small_ap": 2.1}, "small-object AP"),
        ("labels", 99, {"small_ap": 10}, None),
        ("labels", 100, {"recall": 2.1}, "recall"),
        ("float model", 100, {"map": 14, "map50": 0.9}, None),
        ("float model", 100, {"map": 16}, "mAP"),
        ("float model", 100, {"map50": 1.1}, "mAP50"),
    ],
)
def test_each_figure_has_its_own_limit_on_every_back_end(against, small_objects, drops, failure):
    before = Run("FP32", 0.5, 0.5, 0.5, 0.5)
    after = replace(before, **{figure: 0.5 - points / 100 for figure, points in drops.items()})
    for runs in ((before, after, before), (before, before, after)):
        verdict = Verdict(against, 10, 500, small_objects, 0.25, 640, runs)
        assert [f"points of {failure}," in each for each in verdict.failures] == ([True] if failure else [])


def test_a_weak_model_cannot_lose_all_that_it_has_within_the_limits():
    runs = Run("FP32", 0.02, 0.05, None, 0.015), Run("INT8", 0.012, 0.03, None, 0)

    assert len(Verdict("labels", 10, 5000, 0, 0.25, 640, runs).failures) == 2


@pytest.mark.parametrize("changes", [{"class_names": ("green", "red")}, {"conf": 1.0}])
def test_a_model_that_finds_nothing_proves_nothing_whether_measured_or_stored(tmp_path, data, changes):
    graph = spots.build_graph()
    info = store_ranges(graph, replace(spots.INFO, **changes), load_dataset(data))
    save_model(graph, info, path := tmp_path / "blind.onnx")

    assert not info.int8_proven
    for arguments in (["--int8"], ["--int8", "--data", data], ["--fp16", "--data", data]):
        assert "The check proves nothing: before any conversion, the model finds 0 of 120" in refusal(path, *arguments)
    assert exported(path, "--int8", "--no-check")["passed"] is None


def test_an_export_remembers_the_bands_that_it_was_made_for(model):
    assert load_model(exported(model, "--bands", "5,3,2")["model"]).info.bands == (5, 3, 2)


@pytest.mark.parametrize("images", ["--data", "--calib"])
def test_the_most_sensitive_layer_returns_to_float_and_the_rest_stay_int8(tmp_path, data, images):
    model = spots.write_model(tmp_path / "m.onnx", spots.build_graph(outlier=300))

    report = exported(model, "--int8", images, data)

    assert report["passed"] and report["float_layers"] == ["head"] == list(report["sensitivity"])[:1]
    names = {tensor.name for tensor in load_model(report["model"]).graph.graph.initializer}
    assert [layer for layer in spots.LAYERS if f"{layer}.weight.int8" not in names] == ["head"]


def test_stored_ranges_that_failed_are_not_used_unasked(tmp_path, data):
    model = trained(tmp_path / "best.onnx", data, outlier=300)

    assert not load_model(model).info.int8_proven
    assert "Add --data" in refusal(model, "--int8")
    assert exported(model, "--int8", "--data", data)["calibration"] == "the ranges stored in the model"
    assert exported(model, "--int8", "--max-drop", "100")["passed"]


def test_recalibrating_always_takes_effect(tmp_path, data):
    model = trained(tmp_path / "best.onnx", data)
    dimmer = spots.write_images(tmp_path / "dimmer", range(16), brightness=0.9)
    image, scores = spots.scene(1)[0], set()

    for arguments in ([], ["--calib", dimmer], ["--calib", dimmer, "--imgsz", "48"]):
        out = exported(model, "--int8", "--no-check", *arguments)["model"]
        with rsedge.Runtime(out, device="cpu", imgsz=96) as runtime:  # through the cache of compiled models
            scores.add(runtime.detect(image).scores.tobytes())

    assert len(scores) == 3


def test_int8_with_no_ranges_and_no_images_is_an_error(model):
    assert "holds no INT8 ranges" in refusal(model, "--int8")
    assert "holds no INT8 ranges" in refusal(model, "--int8", "--no-check")


def test_unrelated_images_are_refused(model, tmp_path):
    (noise := tmp_path / "noise").mkdir()
    for seed in range(8):
        cv2.imwrite(str(noise / f"{seed}.png"), np.random.default_rng(seed).integers(0, 150, (64, 96, 3), np.uint8))

    assert "finds only 0 objects" in refusal(model, "--int8", "--calib", noise)
    report = exported(model, "--int8", "--calib", noise, "--no-check")
    assert report["passed"] is None and "Accuracy was not measured." in report["notes"]


def test_the_val_images_are_never_calibrated_on(model, data, tmp_path):
    copies = shutil.copytree(data / "images", tmp_path / "all")

    assert exported(model, "--int8", "--calib", copies, "--data", data)["calibration"].endswith("from 12 images")
    assert "nothing to calibrate on but the val" in refusal(model, "--int8", "--calib", copies / "val", "--data", data)


@pytest.mark.parametrize(
    "changes", [{"ranges": {"images": 1.0}}, {"int8_report": None}, {"int8_report": {"runs": [1]}}]
)
def test_stored_ranges_or_figures_that_do_not_fit_are_refused(tmp_path, data, changes):
    model = load_model(trained(tmp_path / "best.onnx", data))
    save_model(model.graph, replace(model.info, **changes), model.path)

    assert "--calib" in refusal(model.path, "--int8")


def test_fp16_is_the_default_and_is_checked_too(model, data):
    report = exported(model, "--data", data)

    assert report["model"].endswith("spots.fp16.onnx") and load_model(report["model"]).info.precision == "fp16"
    assert [run["map"] for run in report["runs"]] == [1, 1, 1]


@pytest.mark.parametrize(
    ("arguments", "sides", "imgsz"),
    [([], [None, None], 96), (["--imgsz", "120"], [None, None], 128), (["--imgsz", "64x160"], [64, 160], 160)],
)
def test_height_and_width_stay_free_unless_both_are_given(tmp_path, data, arguments, sides, imgsz):
    report = exported(trained(tmp_path / "best.onnx", data), "--int8", *arguments)

    model = load_model(report["model"])
    assert shape_of(model.graph.graph.input[0]) == [None, 3, *sides] and model.info.imgsz == imgsz
    assert any("hold for a longer side of 96" in note for note in report["notes"]) == bool(arguments)


def test_the_model_is_never_overwritten(model, tmp_path):
    (tmp_path / "link.onnx").symlink_to(model)
    (tmp_path / "twin.onnx").hardlink_to(model)

    for out in (model, tmp_path / "." / model.name, tmp_path / "link.onnx", tmp_path / "twin.onnx"):
        assert "is the model that is being exported" in refusal(model, "--out", out)
    assert "is the model that is being exported" in refusal(model, "--out", tmp_path / "new" / ".." / model.name)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--fp16", "--int8"], "not both"),
        (["--out", "m.engine"], "Name an .onnx file"),
        (["--max-drop", "nan"], "--max-drop is nan"),
        (["--int8", "--method", "max"], "--calib or --data"),
        (["--int8", "--calib", "nowhere"], "does not exist"),
        (["--batch", "0"], "--batch is 0"),
        (["--imgsz", "99999"], "8192"),
        (["--device", "tpu"], "no device 'tpu'"),
    ],
)
def test_mistakes_in_the_options_get_one_line(model, arguments, cause):
    assert cause in refusal(model, *arguments).splitlines()[-1]


def test_an_int8_file_is_not_quantised_again(tmp_path, data):
    int8 = tmp_path / "best.int8.onnx"
    exported(trained(tmp_path / "best.onnx", data), "--int8")

    assert "is INT8 already" in refusal(int8, "--fp16")
    assert "only its engine is left to build" in refusal(int8, "--int8")


def test_a_graph_that_cannot_run_gets_one_line(tmp_path, data):
    model = spots.write_model(tmp_path / "m.onnx", spots.build_graph(batch=7))

    assert "ONNX Runtime cannot run" in refusal(model, "--int8", "--data", data)


def test_the_commands_defaults_are_the_librarys():
    from rsedge.cli.export import command

    options, defaults = {option.name: option for option in command.params}, ExportOptions()
    assert all(options[name].default == getattr(defaults, name) for name in ("max_drop", "check", "batch", "device"))
    assert f"[default: {DEFAULT_METHOD}]" in options["method"].help


def test_a_diverged_network_costs_a_training_run_only_its_ranges(data, caplog):
    info = store_ranges(spots.build_graph(outlier=float("inf")), spots.INFO, load_dataset(data))

    assert info == spots.INFO and "No INT8 ranges were stored" in caplog.text


def test_ranges_are_stored_without_openvino_pyav_or_torch(data):
    script = f"""
import sys
sys.modules.update(openvino=None, av=None, torch=None)
from rsedge.datasets import load_dataset
from rsedge.export import store_ranges
from tests.export import spots
assert store_ranges(spots.build_graph(), spots.INFO, load_dataset({str(data)!r})).int8_proven
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])
