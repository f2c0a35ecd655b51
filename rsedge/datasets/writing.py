"""Labels as the text of YOLO's and COCO's files, laid out so that CVAT and Label Studio import them."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import yaml
from numpy.typing import NDArray

from rsedge.datasets.dataset import Sample, tidy_name

YOLO_FILES = tuple(map(Path, ("data.yaml", "classes.txt", "train.txt")))
COCO_FILE = Path("annotations/instances_default.json")


def yolo_lines(boxes: NDArray[np.float32], class_ids: NDArray[np.int32], hw: tuple[int, int]) -> str:
    corners = boxes.reshape(-1, 2, 2) / hw[::-1]
    rows = np.hstack([corners.mean(axis=1), corners[:, 1] - corners[:, 0]])
    return "".join(
        f"{class_id} {x:.6f} {y:.6f} {width:.6f} {height:.6f}\n"
        for class_id, (x, y, width, height) in zip(class_ids, rows, strict=True)
    )


def as_yolo(samples: Sequence[Sample], class_names: Sequence[str]) -> dict[Path, str]:
    """The text of each file. The samples' paths are relative, and under `images`."""
    description = {"path": ".", "train": "train.txt", "names": dict(enumerate(class_names))}
    texts = (
        yaml.safe_dump(description, allow_unicode=True, sort_keys=False),
        "".join(f"{tidy_name(name)}\n" for name in class_names),
        "".join(f"./{sample.path.as_posix()}\n" for sample in samples),
    )
    return dict(zip(YOLO_FILES, texts, strict=True)) | {
        Path("labels", *s.path.parts[1:]).with_suffix(".txt"): yolo_lines(s.boxes, s.class_ids, (s.height, s.width))
        for s in samples
    }


def as_coco(samples: Sequence[Sample], class_names: Sequence[str]) -> dict[Path, str]:
    """Ids count from 1, since CVAT takes category 0 for none."""
    images, annotations = [], list[dict[str, object]]()
    for image_id, sample in enumerate(samples, 1):
        images.append({"id": image_id, "file_name": sample.path.name, "width": sample.width, "height": sample.height})
        for (x1, y1, x2, y2), class_id in zip(sample.boxes.tolist(), sample.class_ids.tolist(), strict=True):
            bbox = [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)]
            ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": class_id + 1}
            annotations.append(
                ids | {"bbox": bbox, "area": round(bbox[2] * bbox[3], 2), "segmentation": [], "iscrowd": 0}
            )
    categories = [{"id": index, "name": name, "supercategory": ""} for index, name in enumerate(class_names, 1)]
    document = {"info": {"description": "Model-labelled by rsedge"}, "licenses": [], "categories": categories}
    return {COCO_FILE: json.dumps(document | {"images": images, "annotations": annotations})}
