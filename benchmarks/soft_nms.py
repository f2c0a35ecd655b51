"""rsedge.soft_nms on the CPU, beside OpenCV's soft-NMS and, where it is installed, torchvision's hard NMS.

    python -m benchmarks.soft_nms

Times are medians on one thread, through each library's Python interface. OpenCV has only plain IoU, which
is less work than S-IoU, and takes whole pixels.
"""

from functools import partial
from importlib.util import find_spec
from itertools import cycle, pairwise

import cv2
import numpy as np

import rsedge
from benchmarks.harness import median_ms
from fixtures.candidates import Scene, chain, crowd, network_output, pile
from rsedge.ops.nms import apply_nms
from rsedge.structures.layout import whole_layout
from rsedge.structures.suppression import Suppression

SIGMA = Suppression.sigma
PEERS_UP_TO = 10_000  # their time grows with the square


def opencv_ms(scene: Scene, min_score: float) -> float:
    xywh = np.hstack([scene.boxes[:, :2], scene.boxes[:, 2:] - scene.boxes[:, :2]]).round().astype(np.int32)
    return median_ms(lambda: cv2.dnn.softNMSBoxes(xywh, scene.scores, min_score, 0.0, 0, SIGMA), calls=5)


def torchvision_ms(scene: Scene) -> float:
    import torch
    from torchvision.ops import nms

    torch.set_num_threads(1)
    boxes, scores = torch.from_numpy(scene.boxes), torch.from_numpy(scene.scores)
    return median_ms(lambda: nms(boxes, scores, Suppression.threshold), calls=5)


def row(name: str, scenes: list[Scene], min_score: float) -> float:
    """Ours takes the scenes in turn: a processor learns the branches of a small input that it sees again and again."""
    in_turn, scene = cycle(scenes), scenes[0]
    ours = median_ms(lambda: rsedge.soft_nms(*next(in_turn), min_score=min_score), calls=31)
    peers = []
    if len(scene.scores) <= PEERS_UP_TO:
        peers = [opencv_ms(scene, min_score), *([torchvision_ms(scene)] if find_spec("torchvision") else [])]
    cells = [f"{peer:.2f} ({peer / ours:.1f}x)" for peer in peers] + ["not run"] * (2 - len(peers))
    print(f"| {name} | {len(scene.scores):,} | {min_score} | {ours:.3f} | {' | '.join(cells)} |")
    return ours


def main() -> None:
    print("| Scene | Candidates | min_score | rsedge, ms | OpenCV, ms | torchvision (hard), ms |\n" + "|---" * 6 + "|")
    crowds = [[crowd(count, seed) for seed in range(16)] for count in (1000, 10_000, 100_000)]
    growth = []
    for min_score in (0.25, 0.001):
        times = [row("Ten boxes an object", scenes, min_score) for scenes in crowds]
        growth += [f"{larger / smaller:.1f}x" for smaller, larger in pairwise(times)]
    row("Boxes of 4 to 4,000 px", [crowd(10_000, sides=(4, 4000), spacing=500)], 0.25)
    row("One great pile", [pile(10_000)], 0.25)
    row("One great pile", [pile(10_000)], 0.001)
    row("A long chain", [chain(10_000)], 0.25)
    print(f"\nTen times the boxes take {', '.join(growth)} the time (target: at most 15x).")

    layout = whole_layout((1080, 1920), (384, 640))
    for candidates in (0, 300, 3000):
        ms = median_ms(partial(apply_nms, *network_output(candidates), layout, Suppression()), calls=201)
        print(f"A frame's 15,120 predictions of 10 classes, {candidates:,} of them candidates: {ms:.3f} ms.")


if __name__ == "__main__":
    main()
