"""Odd arguments for the C interface itself, past the checks that Python makes. These are jobs, as in jobs.py.

Every buffer has exactly the size that the arguments promise, so the sanitizers see any step outside one.
"""

import ctypes
from ctypes import byref, c_size_t, c_void_p
from functools import partial

import numpy as np

from rsedge.native import cuda, find_library
from rsedge.native.structs import NmsInputs, NmsParams, ResultBlock

ODD_FLOATS = np.array([np.nan, np.inf, -np.inf, 0, -0.0, -1, 1, 3e38, -3e38, 1e-45, 1e-20, 1e20], np.float32)
ODD_INTS = np.array([0, -1, 1, 2**31 - 1, -(2**31), 2**24 + 1], np.int32)


def _function(library, name):
    function = getattr(ctypes.CDLL(str(find_library(library))), name)
    function.restype = ctypes.c_char_p
    return function


def _spoil(rng, values, dtype=np.float32):
    """`values`, with none, a few or many of them replaced by odd ones."""
    values = np.asarray(values, dtype)
    odd = rng.choice(ODD_FLOATS if dtype == np.float32 else ODD_INTS, values.shape)
    return np.where(rng.random(values.shape) < rng.choice([0, 0, 0.05, 0.4]), odd, values)


def _views(rng, count):
    windows = _spoil(rng, rng.integers(1, 40, (count, 8)), np.int32)
    limits = _spoil(rng, np.tile([-99, -99, 999, 999, 0], (count, 1)))
    return np.hstack([windows, limits.view(np.int32)])


def _random_nms(memory, rng):
    shape = rng.integers([1, 1, 0, 1], [3, 3, 40, 20]).tolist()
    corners = rng.uniform(0, 30, (*shape[:3], 4)) + np.array([0, 0, 20, 20])
    arrays = [_spoil(rng, corners), _spoil(rng, rng.random(shape)), _spoil(rng, np.zeros(shape[:3]), np.int32)]
    addresses = [memory.upload(array) for array in (*arrays, _views(rng, shape[1]))]
    addresses = [
        None if rng.random() < chance else a for a, chance in zip(addresses, (0.03, 0.03, 0.5, 0.5), strict=True)
    ]
    if rng.random() < 0.15:
        shape[rng.integers(4)] = int(rng.choice([-1, 2**31 - 1, -(2**31)]))
    method, overlap = _spoil(rng, rng.integers([3, 2]), np.int32).tolist()
    rows = int(rng.choice([1, 7, 100, 100, 100, 100, 0, -1, 2**31 - 1], p=[0.16] * 6 + [0.02, 0.01, 0.01]))
    rule = NmsParams(method, overlap, *_spoil(rng, [0.1, 0.3, 0.45]).tolist(), rows)
    return NmsInputs(*addresses, *shape, *_spoil(rng, [60, 50], np.int32).tolist()), rule


def nms_jobs(memory, seed, count):
    """The CPU and the kernel must give the same error or the same bytes. Returns each call's error, or None."""
    rng = np.random.default_rng(seed)
    on_cpu, on_gpu = _function("cpu", "rsedge_select"), _function("cuda", "rsedge_cuda_select")
    assert on_cpu(None, None, None) == on_gpu(None, None, None, None, c_size_t(0), None) is not None
    problems = []
    for _ in range(count):
        predictions, rule = _random_nms(memory, rng)
        block = ResultBlock(int(np.clip(predictions.pictures, 0, 2)), int(np.clip(rule.max_detections, 0, 100)))
        first, second = memory.dirty(block.nbytes), memory.dirty(block.nbytes)
        size = cuda.workspace_bytes(
            block.pictures, int(np.clip(predictions.view_count * predictions.boxes_per_view, 0, 80))
        )
        workspace = memory.dirty(size)

        select_on_gpu = partial(on_gpu, byref(predictions), byref(rule), byref(block.outputs(second)))

        problem = on_cpu(byref(predictions), byref(rule), byref(block.outputs(first)))
        assert select_on_gpu(c_void_p(workspace), c_size_t(size), None) == problem
        assert (memory.download(first, block.nbytes) == memory.download(second, block.nbytes)).all()
        for address, given in (workspace, size - 1), (workspace + 4, size), (None, size):
            assert select_on_gpu(c_void_p(address), c_size_t(given), None)
        problems.append(problem)
        memory.free_all()
    return problems


def letterboxes(memory, seed, count):
    """Whatever the views say, every value is written and only the picture is read. Returns the tensors' means."""
    rng = np.random.default_rng(seed)
    means = []
    for _ in range(count):
        height, width, rows, columns = rng.integers([0, 0, 1, 1], 34).tolist()
        form, half_width, half_height = rng.choice(["bgr", "nv12", "i420"]), (width + 1) // 2, (height + 1) // 2
        sizes = {
            "bgr": [(height, 3 * width)],
            "nv12": [(height, width), (half_height, 2 * half_width)],
            "i420": [(height, width), (half_height, half_width), (half_height, half_width)],
        }[form]
        planes = tuple(memory.upload(rng.integers(256, size=size, dtype=np.uint8)) for size in sizes)
        picture = cuda.ImageDescriptor(form, (height, width), planes, tuple(pitch for _, pitch in sizes))
        size = 2 * 3 * rows * columns * 4
        tensor, views = memory.dirty(size), _views(rng, 2)
        views[:, 4:6] //= 8  # or most targets would lie outside the tensor
        cuda.letterbox(
            memory.upload(cuda.pack_pictures([picture])), memory.upload(views), tensor, (1, 2, rows, columns), 0
        )
        values = memory.download(tensor, size).view(np.float32)
        assert ((values >= 0) & (values <= 1)).all()
        means.append(float(values.mean()))
        memory.free_all()
    return means
