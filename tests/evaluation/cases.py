"""Labels and detections made by hand, and the plain way to score them."""

from pathlib import Path

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from rsedge.datasets import Sample
from rsedge.structures.detections import Detections

NAMES = ("car", "boat", "plane")


def sample(boxes, class_ids=0, difficult=False, ignored=()):
    boxes, ignored = (np.array(x, np.float32).reshape(-1, 4) for x in (boxes, ignored))
    class_ids, difficult = np.full(len(boxes), class_ids, np.int32), np.full(len(boxes), difficult)
    return Sample(Path("a.jpg"), 5000, 5000, boxes, class_ids, difficult, ignored)


def found(boxes, scores=0.9, class_ids=0):
    boxes = np.array(boxes, np.float32).reshape(-1, 4)
    return Detections(boxes, np.full(len(boxes), scores, np.float32), np.full(len(boxes), class_ids, np.int32))


def random_boxes(rng, count, extent):
    corners = rng.uniform(0, extent, (count, 2))
    return np.hstack([corners, corners + rng.uniform(10, 140, (count, 1)) * rng.uniform(0.7, 1, (count, 2))])


def whole_image_coco(samples, detections):
    """The evaluator as it is usually run, with only its limit of 100 detections lifted."""

    def rows(image_id, item):
        for index, (x1, y1, x2, y2) in enumerate(item.boxes.tolist()):
            box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1), "iscrowd": 0}
            scored = {"score": float(item.scores[index])} if isinstance(item, Detections) else {}
            yield {"image_id": image_id, "category_id": int(item.class_ids[index]), **box, **scored}

    def as_coco(items):
        flat = [row for image_id, item in enumerate(items) for row in rows(image_id, item)]
        images, categories = ([{"id": i} for i in range(len(of))] for of in (items, NAMES))
        annotations = [{"id": i, **row} for i, row in enumerate(flat, 1)]
        return COCO({"images": images, "categories": categories, "annotations": annotations})

    evaluator = COCOeval_faster(as_coco(samples), as_coco(detections), "bbox")
    evaluator.params.maxDets = [1, 10, max(100, *map(len, detections))]
    evaluator.run()
    return evaluator.stats[:6].tolist()
