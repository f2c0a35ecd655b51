"""Work for a device, through the product's bindings. Each job takes the device's memory first."""

import ctypes
from functools import partial

import numpy as np
import pytest

from rsedge.errors import DeviceError
from rsedge.native import cuda, find_library
from rsedge.ops.nms import apply_nms


def emulate_device(memory, multiprocessors, threads_per_block):
    ctypes.CDLL(str(find_library("cuda"))).emulate_device(multiprocessors, threads_per_block)


def nms_on_cpu(memory, *arguments):
    return apply_nms(*arguments)


class NmsJob:
    """The buffers of one NMS, from (P, V, N, 4) boxes and (P, V, N, C) scores."""

    def __init__(self, memory, boxes, scores, layout, rule, class_ids=None):
        pictures, views, count, _ = scores.shape
        self.block = cuda.ResultBlock(pictures, rule.max_detections)
        self._memory, self._results = memory, memory.dirty(self.block.nbytes)
        self.scores = memory.upload(scores)
        self.workspace = memory.dirty(cuda.workspace_bytes(pictures, views * count))
        self.enqueue = partial(
            cuda.nms,
            memory.upload(boxes),
            self.scores,
            scores.shape,
            rule,
            results=self._results,
            workspace=self.workspace,
            stream=memory.stream,
            views=layout and memory.upload(cuda.pack_views(layout)),
            source_hw=layout.source_hw if layout else (0, 0),
            class_ids=None if class_ids is None else memory.upload(class_ids),
        )

    def download(self):
        return self._memory.download(self._results, self.block.nbytes)

    def read(self):
        return self.block.read(self.download())


def select_block(memory, *arguments):
    """The bytes of the ResultBlock."""
    nms_job = NmsJob(memory, *arguments)
    nms_job.enqueue()
    return nms_job.download()


def count_barriers(memory, blocks, boxes, scores, layout, rule):
    """One picture's detections, and how often all its blocks waited for each other: the workspace's first word."""
    nms_job = NmsJob(memory, boxes[None], scores[None], layout, rule)
    nms_job.enqueue()
    return nms_job.read()[0], int(memory.download(nms_job.workspace, 4).view(np.uint32)[0]) // blocks


def replay(memory, boxes, scores_in_turn, layout, rule):
    """Capture once, then launch the graph on each array of scores."""
    nms_job = NmsJob(memory, boxes, scores_in_turn[0], layout, rule)
    graph = cuda.Graph(memory.stream, nms_job.enqueue)
    results = []
    for scores in scores_in_turn:
        memory.write(nms_job.scores, scores)
        graph.launch(memory.stream)
        results.append(nms_job.read())
    graph.close()
    graph.close()
    with pytest.raises(DeviceError, match="destroyed"):
        graph.launch(memory.stream)
    return results


def capture_badly(memory):
    """The errors of a capture that raises and then of one that queues nothing, on the same stream."""
    errors = []
    for enqueue in (lambda: cuda.letterbox(0, 0, 0, (1, 1, 8, 8), memory.stream), lambda: None):
        with pytest.raises(DeviceError) as caught:
            cuda.Graph(memory.stream, enqueue)
        errors.append(str(caught.value))
    return errors


def upload_picture(memory, picture, nv12=False):
    """A BGR array or a Yuv420, with padded rows. The last row has no padding, so reading it is an error."""
    if isinstance(picture, np.ndarray):
        form, hw, planes, colour = "bgr", picture.shape[:2], [picture], ()
    else:
        form, hw, colour = "nv12" if nv12 else "i420", picture.y.shape, (picture.bt709, picture.full_range)
        planes = [picture.y, np.dstack([picture.u, picture.v])] if nv12 else [picture.y, picture.u, picture.v]
    padded = [np.pad(plane.reshape(len(plane), -1), ((0, 0), (0, 5))) for plane in planes]
    addresses = tuple(memory.upload(rows.ravel()[:-5]) for rows in padded)
    return cuda.ImageDescriptor(form, hw, addresses, tuple(rows.shape[1] for rows in padded), *colour)


def letterbox(memory, pictures, layout, nv12=False, half=False):
    """The (P, V, 3, h, w) tensor."""
    shape = len(pictures), len(layout.views), *layout.input_hw
    dtype = np.dtype(np.float16 if half else np.float32)
    size = 3 * int(np.prod(shape)) * dtype.itemsize
    described = memory.upload(cuda.pack_pictures([upload_picture(memory, picture, nv12) for picture in pictures]))
    tensor = memory.dirty(size)
    cuda.letterbox(described, memory.upload(cuda.pack_views(layout)), tensor, shape, memory.stream, half=half)
    return memory.download(tensor, size).view(dtype).reshape(*shape[:2], 3, *shape[2:])
