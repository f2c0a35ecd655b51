"""The CUDA kernels beside torch and torchvision, on the same GPU. It needs those two, and no TensorRT.

    python -m benchmarks.gpu_kernels

Times are medians of the wall clock, from the call in Python until the GPU has finished. "Kernel" is the GPU's own time
for our call, between two CUDA events. Each of our results is first compared with the CPU's.
"""

import statistics
from collections.abc import Callable
from contextlib import closing

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torchvision.ops import batched_nms

from benchmarks.harness import median_ms
from fixtures.candidates import Scene, chain, crowd, network_output, pile
from rsedge.cuda.staging import stage
from rsedge.native import cuda
from rsedge.ops.nms import apply_nms, soft_nms
from rsedge.structures.detections import Detections
from rsedge.structures.layout import PAD_GREY, whole_layout
from rsedge.structures.pixels import DeviceImage, Pixels
from rsedge.structures.suppression import Suppression

LAYOUT = whole_layout((1080, 1920), (384, 640))
LEFT, TOP, WIDTH, HEIGHT = LAYOUT.views[0].target
RULE = Suppression()


def wall_ms(work: Callable[[], object]) -> float:
    stream = torch.cuda.current_stream()

    def finish() -> None:
        work()
        stream.synchronize()

    return median_ms(finish, calls=max(5, int(150 / median_ms(finish, calls=1))))  # for about 150 ms


def kernel_ms(enqueue: Callable[[], object], repeats: int = 4) -> float:
    """Replayed from a graph, behind a launch that hides Python's time."""
    graph = cuda.Graph(current_stream(), lambda: [enqueue() for _ in range(repeats)])
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    times_ms = []
    for _ in range(5):
        graph.launch(current_stream())
        start.record()
        graph.launch(current_stream())
        end.record()
        end.synchronize()
        times_ms.append(start.elapsed_time(end) / repeats)
    graph.close()
    return statistics.median(times_ms)


def current_stream() -> int:
    return torch.cuda.current_stream().cuda_stream


def upload(array: NDArray) -> Tensor:
    return torch.from_numpy(array).cuda()


class NmsJob:
    """Our NMS on one picture's (1, N, 4) boxes and (1, N, C) scores."""

    def __init__(self, boxes: Tensor, scores: Tensor, rule: Suppression, **options: object) -> None:
        self._block = cuda.ResultBlock(1, rule.max_detections)
        self._results = torch.empty(self._block.nbytes, dtype=torch.uint8, device="cuda")
        self._workspace = self._results.new_empty(cuda.workspace_bytes(1, boxes.shape[1]))
        self._pinned = self._results.cpu().pin_memory()
        self._arguments = boxes.data_ptr(), scores.data_ptr(), (1, *scores.shape), rule
        self._options = options | {"results": self._results.data_ptr(), "workspace": self._workspace.data_ptr()}
        self._options["stream"] = current_stream()

    def enqueue(self) -> None:
        cuda.nms(*self._arguments, **self._options)

    def fetch(self) -> Detections:
        self._pinned.copy_(self._results)
        return self._block.read(self._pinned.numpy())[0]


def nms_row(name: str, scene: Scene, min_score: float) -> None:
    boxes, scores, class_ids = map(upload, scene)
    rule = Suppression(min_score, max_detections=len(scores))
    ours = NmsJob(boxes[None], scores[None, :, None], rule, class_ids=class_ids.data_ptr())
    ours.enqueue()
    np.testing.assert_array_equal(ours.fetch().scores, soft_nms(*scene, min_score=min_score)[1])

    wall, kernel = wall_ms(ours.enqueue), kernel_ms(ours.enqueue)
    peer = wall_ms(lambda: batched_nms(boxes, scores, class_ids, rule.threshold))
    print(f"| {name} | {len(scores):,} | {min_score} | {wall:.3f} | {kernel:.3f} | {peer:.3f} | {peer / wall:.1f}x |")


def torch_letterbox_from_host(frame: NDArray[np.uint8]) -> Tensor:
    """The usual way, which Ultralytics follows too: scale and pad with OpenCV, then upload and normalise."""
    scaled = cv2.resize(frame, (WIDTH, HEIGHT), interpolation=cv2.INTER_LINEAR)
    padded = cv2.copyMakeBorder(scaled, TOP, TOP, LEFT, LEFT, cv2.BORDER_CONSTANT, value=(PAD_GREY,) * 3)
    return upload(np.ascontiguousarray(padded[None, ..., ::-1].transpose(0, 3, 1, 2))).float() / 255


def torch_letterbox_on_device(frame: Tensor) -> Tensor:
    scaled = functional.interpolate(frame.permute(2, 0, 1)[None].float(), (HEIGHT, WIDTH), mode="bilinear")
    return functional.pad(scaled.flip(1), (LEFT, LEFT, TOP, TOP), value=PAD_GREY) / 255


def torch_select(boxes: Tensor, scores: Tensor) -> NDArray[np.float32]:
    best, class_ids = scores[0].max(1)
    rows = torch.cat([boxes[0], best[:, None], class_ids[:, None]], 1)[best >= RULE.min_score]
    rows = rows[batched_nms(rows[:, :4], rows[:, 4], rows[:, 5], RULE.threshold)]
    for columns, offset, side in (rows[:, 0:4:2], LEFT, 1920), (rows[:, 1:4:2], TOP, 1080):
        columns.sub_(offset).mul_(1920 / WIDTH).clamp_(0, side)
    return rows.cpu().numpy()


class TorchBuffer:
    """The back end's `SharedBuffer`, without pycuda. It has room for a whole 1080p frame."""

    def __init__(self) -> None:
        self._pinned = torch.empty(1 << 23, dtype=torch.uint8).pin_memory()
        self._twin = self._pinned.cuda()
        self.host, self.address = self._pinned.numpy(), self._twin.data_ptr()

    def reserve(self, nbytes: int) -> None:
        self._nbytes = nbytes

    def upload(self) -> None:
        self._twin[: self._nbytes].copy_(self._pinned[: self._nbytes], non_blocking=True)


def our_frame_ms(
    picture: Pixels, boxes: Tensor, scores: Tensor, expected_boxes: NDArray[np.float32], expected_tensor: Tensor
) -> tuple[float, str]:
    """The wall time of the back end's own steps, and the two kernels' times."""
    buffer, tensor, stream = TorchBuffer(), torch.empty(1, 3, *LAYOUT.input_hw, device="cuda"), current_stream()
    staged = stage([picture], LAYOUT, buffer)
    nms_job = NmsJob(boxes, scores, RULE, views=staged.views, source_hw=LAYOUT.source_hw)

    def letterbox() -> None:
        cuda.letterbox(staged.records, staged.cuts[0], tensor.data_ptr(), (1, 1, *LAYOUT.input_hw), stream)

    def frame() -> Detections:
        stage([picture], LAYOUT, buffer)
        buffer.upload()
        graph.launch(stream)
        return nms_job.fetch()

    with closing(cuda.Graph(stream, lambda: (letterbox(), nms_job.enqueue()))) as graph:
        np.testing.assert_array_equal(frame().boxes, expected_boxes)
        assert (tensor - expected_tensor).abs().max() < 0.1 / 255
        return wall_ms(frame), f"{kernel_ms(letterbox):.3f} + {kernel_ms(nms_job.enqueue):.3f}"


def frame_rows(candidates: int) -> None:
    """All that a 1080p BGR frame costs but the network, until its detections are in host memory."""
    frame, predictions = (
        np.random.default_rng(0).integers(256, size=(1080, 1920, 3), dtype=np.uint8),
        network_output(candidates),
    )
    on_device, boxes, scores = map(upload, (frame, *predictions))
    in_gpu_memory = DeviceImage(on_device.data_ptr(), LAYOUT.source_hw, on_device.stride(0))
    expected = apply_nms(*predictions, LAYOUT, RULE).boxes, torch_letterbox_from_host(frame)
    for where, picture, peer in (
        ("Host", frame, lambda: (torch_letterbox_from_host(frame), torch_select(boxes, scores))),
        ("GPU", in_gpu_memory, lambda: (torch_letterbox_on_device(on_device), torch_select(boxes, scores))),
    ):
        (wall, kernels), peers = our_frame_ms(picture, boxes, scores, *expected), wall_ms(peer)
        print(f"| {where} | {candidates:,} | {wall:.3f} | {kernels} | {peers:.3f} | {peers / wall:.1f}x |")


def main() -> None:
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs an NVIDIA GPU, and a build of torch for CUDA.")
    torch.cuda.set_stream(torch.cuda.Stream())  # the default stream cannot be captured
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")

    print("| Scene | Candidates | min_score | rsedge, ms | Kernel, ms | batched_nms (hard), ms | Ratio |")
    print("|---" * 7 + "|")
    for min_score in (0.25, 0.001):
        for count in (1000, 10_000, 100_000):
            nms_row("Ten boxes an object, ten classes", crowd(count, classes=10), min_score)
    for count in (1000, 10_000):
        nms_row("Ten boxes an object, one class", crowd(count), 0.25)
    nms_row("One great pile", pile(10_000), 0.25)
    nms_row("One great pile", pile(10_000), 0.001)
    nms_row("A long chain", chain(10_000), 0.25)
    print("\nThe target is 1x or more in every row.")

    print("\n| Frame is on | Candidates | rsedge, ms | Letterbox + NMS kernels, ms | torch, ms | Ratio |")
    print("|---" * 6 + "|")
    for candidates in (300, 3000):
        frame_rows(candidates)
    print("\nThe target is 5x from host memory.")


if __name__ == "__main__":
    main()
