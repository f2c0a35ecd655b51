"""Small data sets in every format, written as their publishers lay them out."""

import json
from functools import cache
from io import BytesIO
from pathlib import Path

from PIL import Image

from rsedge.datasets import NWPU_CLASSES
from rsedge.datasets.line_formats import VISDRONE_CLASSES

WIDTH, HEIGHT = 200, 100
OBJECTS = [(0, (10, 20, 50, 60)), (1, (120, 5, 200, 45))]  # class id and box
NAMES = ["car", "truck"]


@cache
def _jpeg(size):
    content = BytesIO()
    Image.new("RGB", size, "grey").save(content, "JPEG")
    return content.getvalue()


def put(path: Path, content: str | bytes | None = None, size=(WIDTH, HEIGHT)) -> Path:
    """Write a file, and its folders. Without content it is an image."""
    path.parent.mkdir(parents=True, exist_ok=True)
    content = _jpeg(size) if content is None else content
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def yolo(objects=OBJECTS):
    return "".join(
        f"{c} {(x1 + x2) / 2 / WIDTH} {(y1 + y2) / 2 / HEIGHT} {(x2 - x1) / WIDTH} {(y2 - y1) / HEIGHT}\n"
        for c, (x1, y1, x2, y2) in objects
    )


def nwpu(objects=OBJECTS):
    return "".join(f"({x1:3},{y1:3}),({x2:3},{y2:3}),{c + 1} \n" for c, (x1, y1, x2, y2) in objects)


def visdrone(objects=OBJECTS):
    return "".join(f"{x1},{y1},{x2 - x1},{y2 - y1},1,{c + 1},0,0\n" for c, (x1, y1, x2, y2) in objects)


def dota(objects=OBJECTS):
    lines = (f"{x1} {y1} {x2} {y1} {x2} {y2} {x1} {y2} {NAMES[c]} 0\n" for c, (x1, y1, x2, y2) in objects)
    return "imagesource:GoogleEarth\ngsd:0.12\n" + "".join(lines)


def voc(objects=OBJECTS, size=(WIDTH, HEIGHT)):
    items = "".join(
        f"<object><name>{NAMES[c]}</name><difficult>0</difficult><bndbox>"
        f"<xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n"
        for c, (x1, y1, x2, y2) in objects
    )
    return f"<annotation>\n<size><width>{size[0]}</width><height>{size[1]}</height></size>\n{items}</annotation>\n"


def coco(file_names, objects=OBJECTS, size=(WIDTH, HEIGHT)):
    return {
        "images": [
            {"id": i, "file_name": name, "width": size[0], "height": size[1]} for i, name in enumerate(file_names)
        ],
        "annotations": [
            {"image_id": i, "category_id": 5 + 7 * c, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for i in range(len(file_names))
            for c, (x1, y1, x2, y2) in objects
        ],
        "categories": [{"id": 5 + 7 * c, "name": name} for c, name in enumerate(NAMES)],
    }


def labelme(objects=OBJECTS):
    shapes = [{"label": NAMES[c], "shape_type": "rectangle", "points": [box[2:], box[:2]]} for c, box in objects]
    return json.dumps({"shapes": shapes, "imageWidth": WIDTH, "imageHeight": HEIGHT}, indent=1)


def cvat(objects=OBJECTS):
    labels = "".join(f"<label><name>{name}</name></label>" for name in NAMES)
    boxes = "".join(
        '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>\n'.format(NAMES[c], *box) for c, box in objects
    )
    image = f'<image name="a.jpg" width="{WIDTH}" height="{HEIGHT}">\n{boxes}</image>'
    return f"<annotations>\n<meta><task><labels>{labels}</labels></task></meta>\n{image}\n</annotations>\n"


# By format: the image's path, the label file's path, its text for some objects, and the names of classes 0 and 1.
FORMATS = {
    "YOLO": ("images/a.jpg", "labels/a.txt", yolo, ["0", "1"]),
    "NWPU VHR-10": ("positive image set/a.jpg", "ground truth/a.txt", nwpu, NWPU_CLASSES),
    "VisDrone": ("images/a.jpg", "annotations/a.txt", visdrone, VISDRONE_CLASSES),
    "DOTA": ("images/a.jpg", "labelTxt/a.txt", dota, NAMES),
    "Pascal VOC": ("JPEGImages/a.jpg", "Annotations/a.xml", voc, NAMES),
    "LabelMe": ("a.jpg", "a.json", labelme, NAMES),
    "CVAT": ("images/a.jpg", "annotations.xml", cvat, NAMES),
    "COCO": ("images/a.jpg", "a.json", lambda objects=OBJECTS: json.dumps(coco(["a.jpg"], objects), indent=1), NAMES),
}


def one_image(root: Path, form: str, labels: str | bytes | None = None) -> Path:
    """Write a data set of one image, and return its label file."""
    image, label_file, text, _ = FORMATS[form]
    put(root / image)
    return put(root / label_file, text() if labels is None else labels)


def named_boxes(dataset, sample):
    boxes = sample.boxes.astype(float).round(2).tolist()
    return [(dataset.class_names[c], tuple(box)) for c, box in zip(sample.class_ids, boxes, strict=True)]
