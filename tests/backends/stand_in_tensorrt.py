"""A stand-in for the module `tensorrt`, whose plan is the ONNX graph and whose engine is ONNX Runtime.

It shows the order of calls, their buffers and what follows a failure, and says nothing of what TensorRT computes.
It has only the names that rsedge uses, and accepts no others. test_names.py holds them to the real bindings.
"""

import json
import threading
from enum import IntEnum
from types import SimpleNamespace

import numpy as np
import onnx

from rsedge.engines import plugin
from rsedge.ops.nms import soft_nms
from rsedge.structures.suppression import METHODS, OVERLAPS
from rsedge_calibration import to_fp32
from rsedge_calibration.session import open_session


class ILogger:
    class Severity(IntEnum):
        ERROR, WARNING, INFO, VERBOSE = 1, 2, 3, 4


class IProgressMonitor:
    pass


class NetworkDefinitionCreationFlag(IntEnum):
    STRONGLY_TYPED = 1


class IPluginRegistry:
    __slots__ = ("_loaded",)

    def __init__(self):
        self._loaded = False

    def load_library(self, plugin_path):
        self._loaded = True

    def get_creator(self, name, version, namespace):
        return object() if self._loaded and (name, version, namespace) == ("RsedgeSoftNMS", "1", "") else None


class IOptimizationProfile:
    __slots__ = ("_shapes",)

    def set_shape(self, input, min, opt, max):
        self._shapes = min, max


class ITimingCache:
    __slots__ = ("_content",)

    def __init__(self, content):
        self._content = content

    def serialize(self):
        return self._content


class IBuilderConfig:
    __slots__ = ("_shapes", "_timings", "progress_monitor")

    def __init__(self):
        self._shapes = None

    def add_optimization_profile(self, profile):
        self._shapes = profile._shapes

    def create_timing_cache(self, serialized_timing_cache):
        return ITimingCache(serialized_timing_cache) if set(serialized_timing_cache) <= set(b"t") else None

    def get_timing_cache(self):
        return self._timings

    def set_timing_cache(self, cache, ignore_mismatch):
        self._timings = cache
        return True


class OnnxParser:
    __slots__ = ("_network",)
    num_errors = 1

    def __init__(self, network, logger):
        self._network = network

    def parse(self, model):
        self._network.graph = onnx.load_from_string(model)
        return all(node.op_type != "Det" for node in self._network.graph.graph.node)

    def get_error(self, index):
        return "No importer registered for op: Det"


def make_tensorrt(machine):
    """The module, and a set of `faults`: calls that fail as TensorRT's do, and "wrong ..." for silently bad results."""
    registry, faults, loggers = IPluginRegistry(), set(), []
    machine.built = []  # the graphs
    thread = threading.local()
    machine.plugin_library = SimpleNamespace(rsedge_plugin_bypass=lambda on: setattr(thread, "bypassed", on))

    def fails(call, cause):
        if call in faults:
            loggers[-1].log(ILogger.Severity.ERROR, cause)
        return call in faults

    def run_phases(monitor, names, parent=None):
        """Each phase has two steps, and each step holds the next phase."""
        if not names:
            machine.calls["tactic"] += 1
            machine.wait_for_device()
            return True
        name, *inner = names
        monitor.phase_start(name, parent, 2)
        went_on = all(run_phases(monitor, inner, name) and monitor.step_complete(name, step) for step in range(2))
        monitor.phase_finish(name)
        return went_on

    class Builder:
        __slots__ = ()

        def __init__(self, logger):
            loggers.append(logger)

        def create_network(self, flags):
            assert flags == 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED
            return SimpleNamespace()

        def create_builder_config(self):
            return IBuilderConfig()

        def create_optimization_profile(self):
            return IOptimizationProfile()

        def build_serialized_network(self, network, config):
            machine.calls["build"] += 1
            if not run_phases(config.progress_monitor, ["Optimising", "Timing", "Tactics"]):
                return None
            if fails("build", "Could not find any implementation for node"):
                return None
            has_fp16 = any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in network.graph.graph.initializer)
            if has_fp16 and fails("fp16", "Could not infer output types for operation: dequantize"):
                return None
            if network.graph.graph.node[-1].op_type == plugin.NAME and fails("plugin", "configurePlugin returned 1"):
                return None
            machine.built.append(network.graph.graph)
            config._timings._content += b"t"
            fixed = [dimension.dim_value for dimension in network.graph.graph.input[0].type.tensor_type.shape.dim]
            assert config._shapes or all(fixed), "a free input needs a profile"
            header = json.dumps([machine.current, config._shapes or (fixed, fixed)]).encode()
            return header + b"\n" + network.graph.SerializeToString()

    class Runtime:
        __slots__ = ()

        def __init__(self, logger):
            loggers.append(logger)

        def deserialize_cuda_engine(self, serialized_engine):
            machine.wait_for_device()
            return None if fails("load", "Serialization assertion failed") else ICudaEngine(serialized_engine)

    class ICudaEngine:
        __slots__ = ("_gpu", "_has_fp16", "_names", "_plugin", "_session", "_shapes", "num_io_tensors")

        def __init__(self, plan):
            header, content = plan.split(b"\n", 1)
            self._gpu, self._shapes, graph = machine.current, json.loads(header)[1], onnx.load_from_string(content)
            self._names = [value.name for value in (*graph.graph.input, *graph.graph.output)]
            self.num_io_tensors, self._plugin = len(self._names), None
            if graph.graph.node[-1].op_type == plugin.NAME:
                assert registry._loaded
                node = graph.graph.node.pop()
                self._plugin = {field.name: onnx.helper.get_attribute_value(field) for field in node.attribute}
                del graph.graph.output[2:], graph.opset_import[-1]
            self._has_fp16 = any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in graph.graph.initializer)
            self._session = open_session(to_fp32(graph))

        def get_tensor_name(self, index):
            return self._names[index]

        def create_execution_context(self):
            machine.wait_for_device()
            return None if fails("context", "OutOfMemory") else IExecutionContext(self)

        def _run(self, images, with_plugin=True):
            boxes, scores = self._session.run(["boxes", "scores"], {"images": images})
            if "wrong outputs" in faults or ("wrong fp16" in faults and self._has_fp16):
                scores = np.roll(scores, 1, axis=1)
            suppressed = ()
            if self._plugin and with_plugin:
                machine.nms_runs += 1
                suppressed = _run_plugin(boxes + ("wrong plugin" in faults), scores, self._plugin)
            return dict(zip(self._names[1:], (boxes, scores, *suppressed), strict=False))

    class IExecutionContext:
        __slots__ = ("_addresses", "_engine", "_shapes", "_warm")

        def __init__(self, engine):
            self._engine, self._addresses = engine, {}

        def set_input_shape(self, name, shape):
            least, most = self._engine._shapes
            if not (np.less_equal(least, shape) & np.less_equal(shape, most)).all():
                return False
            outputs = self._engine._run(np.zeros(shape, np.float32))
            self._shapes, self._warm = {name: shape} | {key: value.shape for key, value in outputs.items()}, False
            return True

        def get_tensor_shape(self, name):
            return self._shapes[name]

        def set_tensor_address(self, name, memory):
            self._addresses[name] = memory
            return memory % 256 == 0

        def execute_async_v3(self, stream_handle):
            assert self._engine._gpu == machine.current
            if machine.is_capturing(stream_handle):
                assert self._warm, "the first run of a shape cannot be captured"
                if fails("capture", "operation not permitted when stream is capturing"):
                    return False
            if fails("run", "Cask convolution execution"):
                return False
            if not self._warm:
                machine.wait_for_device()
            self._warm, shapes, with_plugin = True, self._shapes, not getattr(thread, "bypassed", 0)

            def run(images):
                assert self._shapes is shapes, "a graph was replayed after its context had changed"
                return self._engine._run(images, with_plugin)

            machine.queue_engine(stream_handle, run, {name: (self._addresses[name], shapes[name]) for name in shapes})
            return True

    parts = (ILogger, IProgressMonitor, NetworkDefinitionCreationFlag, IPluginRegistry, IOptimizationProfile)
    parts += (ITimingCache, IBuilderConfig, OnnxParser, Builder, Runtime, ICudaEngine, IExecutionContext)
    module = SimpleNamespace(**{part.__name__: part for part in parts}, get_plugin_registry=lambda: registry)
    module.__name__, module.__version__ = "tensorrt", "10.3.0"
    return module, faults


def _run_plugin(boxes, scores, fields):
    batch, rows = len(boxes), fields["max_output_boxes"]
    counts, classes = np.zeros((batch, 1), np.int32), np.zeros((batch, rows), np.int32)
    kept_boxes, kept_scores = np.zeros((batch, rows, 4), np.float32), np.zeros((batch, rows), np.float32)
    for index, class_ids in enumerate(scores.argmax(2)):
        keep, decayed = soft_nms(
            boxes[index],
            scores[index].max(1),
            None if fields["class_agnostic"] else class_ids,
            sigma=fields["sigma"],
            min_score=fields["score_threshold"],
            method=METHODS[fields["method"]],
            overlap=OVERLAPS[fields["overlap"]],
            threshold=fields["iou_threshold"],
        )
        counts[index] = count = len(keep := keep[:rows])
        kept_boxes[index, :count], classes[index, :count] = boxes[index, keep], class_ids[keep]
        kept_scores[index, :count] = decayed[:rows]
    return counts, kept_boxes, kept_scores, classes
