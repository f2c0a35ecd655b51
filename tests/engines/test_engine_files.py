import json
import shlex
from pathlib import Path

import onnx
import pytest

from fixtures.spots import spot_model
from rsedge import Runtime
from rsedge.cuda.context import current_context, find_gpu
from rsedge.engines import Profile, build_engine, plugin
from rsedge.engines.library import import_tensorrt, logger
from rsedge.errors import DeviceError, InputError
from rsedge.model import Model, load_model
from rsedge.model.manifest import load_engine, manifest_path
from rsedge.structures.suppression import Suppression
from rsedge.util import cache
from tests.export.spots import write_model

PROFILE = Profile((96, 128))


def built_graph(engine):
    """What the stand-in's builder was given."""
    return onnx.load_from_string(engine.content.split(b"\n", 1)[1]).graph


@pytest.fixture
def path(machine, tmp_path):
    return build_engine(spot_model(), tmp_path / "m.engine", PROFILE).path


@pytest.mark.gpu
def test_tensorrt_alone_loads_the_engine_file(real_tensorrt, tmp_path):
    path = build_engine(spot_model(), tmp_path / "m.engine", PROFILE).path

    with current_context(find_gpu()):
        assert import_tensorrt().Runtime(logger()).deserialize_cuda_engine(path.read_bytes()) is not None


def test_an_engine_describes_itself_wherever_it_is_moved(path):
    moved = path.with_name("Dächer 2.ENGINE")
    path.rename(moved)
    manifest_path(path).rename(manifest_path(moved))

    engine = load_model(moved)

    assert (engine.info.class_names, engine.info.input_hw) == (("red", "green", "blue"), (96, 128))
    assert (engine.manifest.tensorrt, engine.manifest.gpu) == ("TensorRT 10.3.0", "Stand-in (sm_86, 8 SMs)")
    with pytest.raises(InputError, match=r"needs its ONNX file: spots\.onnx"):
        _ = engine.graph


@pytest.mark.parametrize(
    ("info", "settings"),
    [
        ({"conf": 0.4, "sigma": 0.6}, {"min_score": 0.4, "sigma": 0.6}),
        ({"nms_free": True}, {"method": "none"}),
        (
            {"conf": 0.01, "nms_iou": 0.6, "class_agnostic": True},
            {"min_score": 0.01, "method": "hard", "overlap": "iou", "threshold": 0.6, "class_agnostic": True},
        ),
    ],
)
def test_the_engine_ends_in_the_plugin_with_the_models_thresholds(machine, tmp_path, info, settings):
    model = spot_model(**info)

    engine = load_engine(build_engine(model, tmp_path / "m.engine", PROFILE).path)

    graph = built_graph(engine)
    assert graph.node[-1].op_type == "RsedgeSoftNMS"
    assert [output.name for output in graph.output] == ["boxes", "scores", *plugin.OUTPUTS]
    assert engine.manifest.plugin == Suppression(**settings)
    assert model.graph.SerializeToString() == model.content


def test_without_the_plugin_a_build_says_so_and_an_engine_that_needs_it_is_refused(path, monkeypatch, caplog):
    monkeypatch.setattr(plugin, "find_library", lambda name: None)
    caplog.set_level("INFO")

    assert build_engine(spot_model(), path.with_name("raw.engine"), PROFILE).manifest.plugin is None
    assert "raw boxes and scores" in caplog.text
    with pytest.raises(DeviceError, match=r"ends in the plugin, but .*NVIDIA/TensorRT.*TensorRT_ROOT"):
        Runtime(path)


def test_an_engine_from_another_tensorrt_names_both_and_the_fix(machine, path):
    machine.tensorrt.__version__ = "11.1.0"

    with pytest.raises(DeviceError) as error:
        Runtime(path)

    assert "built with TensorRT 10.3.0 for Stand-in (sm_86, 8 SMs), but this is TensorRT 11.1.0" in str(error.value)
    assert str(error.value).endswith("rsedge export --model spots.onnx --fp16 --imgsz 96x128")


def test_an_engine_from_another_gpu_names_both_and_the_fix(machine, tmp_path):
    spots = spot_model()
    model = Model(Path("my $(model).onnx"), spots.info, spots.content)
    build_engine(model, tmp_path / "m.engine", Profile((128, 128), 4, flexible=True))
    machine.name, machine.capability = "Orin", (8, 7)

    with pytest.raises(DeviceError, match=r"for Stand-in \(sm_86, 8 SMs\), but .* on Orin \(sm_87") as error:
        Runtime(tmp_path / "m.engine")

    command = shlex.split(str(error.value).split("Rebuild it here: ")[1])
    assert command == ["rsedge", "export", "--model", "my $(model).onnx", "--fp16", "--batch", "4"]


def test_an_engine_from_a_larger_module_or_power_mode_is_refused(machine, path):
    machine.multiprocessors = 4

    with pytest.raises(DeviceError, match=r"8 SMs\), but .* 4 SMs\)"):
        Runtime(path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda plan: b"", "is cut short: it has 0 of"),
        (lambda plan: plan[:-1], "is cut short"),
        (lambda plan: plan[:-1] + bytes([plan[-1] ^ 1]), "is damaged"),
        (lambda plan: b"\2\0\0\0{}" + plan, "not the engine that its JSON file describes"),
    ],
)
def test_a_damaged_plan_never_reaches_tensorrt(path, damage, message):
    path.write_bytes(damage(path.read_bytes()))

    with pytest.raises(InputError, match=f"{message}.*Rebuild it here"):
        Runtime(path)


def test_a_foreign_or_missing_engine_is_named(path):
    manifest_path(path).unlink()

    with pytest.raises(InputError, match=r"has no m\.engine\.json beside it"):
        load_engine(path)
    with pytest.raises(InputError, match="There is no engine at"):
        load_engine(path.with_name("other.engine"))


@pytest.mark.parametrize("content", [b"", b"[]", b"null", b"{}", b"\xff\xfe", b'{"rsedge_engine": 1}', b"[" * 10_000])
def test_a_damaged_description_is_named(path, content):
    manifest_path(path).write_bytes(content)

    with pytest.raises(InputError, match=r"m\.engine\.json is damaged"):
        load_engine(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rsedge_engine": 2}, "has format 2, and this rsedge reads format 1"),
        ({"profile": {"input_hw": [96, 128], "batch": 0, "flexible": False}}, "is damaged"),
        ({"profile": {"input_hw": [96, 128], "batch": 1, "flexible": True, "tuned_hw": [1]}}, "is damaged"),
        ({"plugin": {"sigma": -1}}, "is damaged"),
        ({"model": None}, "damaged description"),
    ],
)
def test_a_description_with_a_wrong_field_is_refused(path, change, message):
    manifest_path(path).write_text(json.dumps(json.loads(manifest_path(path).read_text()) | change))

    with pytest.raises(InputError, match=message):
        load_engine(path)


def test_a_description_saved_by_a_windows_editor_is_read(path):
    expected = load_engine(path).manifest
    manifest_path(path).write_text(manifest_path(path).read_text(), encoding="utf-8-sig", newline="\r\n")

    assert load_engine(path).manifest == expected


def test_an_engine_is_never_written_over_a_model(machine, tmp_path):
    with pytest.raises(InputError, match=r"must end in \.engine"):
        build_engine(spot_model(), tmp_path / "spots.onnx", PROFILE)


def test_a_failed_build_leaves_the_earlier_engine(machine, path):
    before = load_engine(path).content
    machine.faults.add("build")

    with pytest.raises(DeviceError):
        build_engine(spot_model(gain=2), path, PROFILE)

    assert load_engine(path).content == before


@pytest.mark.parametrize(
    ("info", "profile", "message"),
    [({}, Profile((100, 128)), "multiples of 32"), ({"input_hw": (64, 64)}, PROFILE, r"takes only \(64, 64\)")],
)
def test_a_profile_that_the_model_cannot_take_is_refused(machine, tmp_path, info, profile, message):
    with pytest.raises(InputError, match=message):
        build_engine(spot_model(**info), tmp_path / "m.engine", profile)


@pytest.mark.parametrize(("precision", "has_fp16"), [("fp32", False), ("int8", True)])
def test_only_an_int8_graph_is_cast_on_its_way_to_the_builder(machine, tmp_path, precision, has_fp16):
    model = load_model(write_model(tmp_path / "m.onnx", precision=precision))

    graph = built_graph(build_engine(model, tmp_path / "m.engine", PROFILE))

    assert any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in graph.initializer) == has_fp16


def test_the_timing_cache_grows_with_each_build_and_survives_damage(path, own_cache):
    (timings,) = (entry for entry in own_cache.glob("compiled/*") if cache.load(entry.name) == b"t")
    build_engine(spot_model(), path, PROFILE)
    assert cache.load(timings.name) == b"tt"  # the stand-in adds one for each build

    cache.store(timings.name, b"junk")
    build_engine(spot_model(), path, PROFILE)
    assert cache.load(timings.name) == b"t"


def test_the_build_reports_the_steps_of_its_two_outer_phases(machine, tmp_path):
    steps = []

    build_engine(spot_model(), tmp_path / "m.engine", PROFILE, report=lambda *step: steps.append(step))

    assert steps.pop() == ("Checking the engine", 0, None)
    timing, optimising = "Building the engine: timing", "Building the engine: optimising"
    assert list(dict.fromkeys(steps)) == [
        *((timing, done, 2) for done in (0, 1, 2)),
        *((optimising, done, 2) for done in (1, 2)),
    ]
