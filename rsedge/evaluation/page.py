"""One HTML file that shows what is wrong: the curves, the doubtful labels, and the worst pictures."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from importlib.resources import files
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np

from rsedge.datasets import Sample
from rsedge.evaluation.comparison import Evaluation, comparison_rows
from rsedge.evaluation.label_doubts import LabelDoubt, label_doubts
from rsedge.evaluation.review import ERROR_KINDS, Outcome, Review
from rsedge.evaluation.running import frames_of
from rsedge.evaluation.scores import THRESHOLDS, ScoreCurve, Scores
from rsedge.imaging.bands import Bands, sample_size
from rsedge.outputs.pictures import encode_image
from rsedge.structures.pixels import Image
from rsedge.util.progress import ProgressFn, no_progress

# These keep the file to a few tens of megabytes, whatever the size of the data set. Several models share them.
MAX_PICTURES, MAX_DOUBTS, _MAX_BOXES = 100, 120, 3000
_PICTURE_SIDE, _CROP_SIDE, _JPEG_QUALITY = 1600, 160, 75
_CONFUSIONS_SHOWN = 8
_STYLES = {
    Outcome.CORRECT: "correct",
    Outcome.CONFUSED: "confused",
    Outcome.BADLY_PLACED: "badly_placed",
    Outcome.DUPLICATE: "false",
    Outcome.FALSE: "false",
    Outcome.IGNORED: "ignored",
}


def render_page(evaluations: Sequence[Evaluation], root: Path, report: ProgressFn = no_progress) -> bytes:
    """It loads nothing from anywhere, so it can be sent on as it is."""
    several = len(evaluations) > 1
    parts = [f"<h1>{escape(root.name)}</h1>", _table(comparison_rows(evaluations)) if several else ""]
    for each in evaluations:
        scores = each.scores
        parts += [
            f"<h2>{escape(each.model)}</h2><p>mAP {100 * scores.map:.1f}, mAP50 {100 * scores.map50:.1f}. At scores "
            f"from {scores.conf:g}: precision {scores.precision:.1%}, recall {scores.recall:.1%}.</p>",
            f'<div class="row">{_table(_error_rows(scores))}{_table(_confusion_rows(scores))}</div>',
            '<h3><span class="precision">Precision</span> and <span class="recall">recall</span> by score</h3>',
            "<p><small>The dashed line is the threshold in use, and the green one that with the best F1.</small></p>",
            _row(
                _chart(name, curve, scores.conf)
                for name, curve in [("all", scores.score_curve), *scores.score_curves.items()]
            ),
            *_doubts(each, root, MAX_DOUBTS // len(evaluations), report),
            *_pictures(each, root, MAX_PICTURES // len(evaluations), report),
        ]
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return template.replace("<!-- content -->", "\n".join(parts)).encode(errors="replace")


def _row(items: Iterable[str]) -> str:
    return f'<div class="row">{"".join(items)}</div>'


def _table(rows: Sequence[Sequence[object]]) -> str:
    def line(row: Sequence[object], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in row)}</tr>"

    return f"<table>{line(rows[0], 'th')}{''.join(line(row, 'td') for row in rows[1:])}</table>" if rows[1:] else ""


def _error_rows(scores: Scores) -> list[list[object]]:
    counts = np.zeros((len(scores.class_names), len(ERROR_KINDS)), int)
    for review in scores.reviews:
        for column, class_ids in enumerate(review.error_classes.values()):
            np.add.at(counts[:, column], class_ids, 1)
    rows = [("all", counts.sum(axis=0)), *(row for row in zip(scores.class_names, counts, strict=True) if row[1].any())]
    ap50 = {"all": scores.map50} | {name: group.ap50 for name, group in scores.by_class.items()}
    lines = ([name, f"{100 * ap50[name]:.1f}" if name in ap50 else "-", *row] for name, row in rows)
    return [["class", "AP50", *map(_in_words, ERROR_KINDS)], *lines]


def _confusion_rows(scores: Scores) -> list[list[object]]:
    matrix, names = scores.confusion[:-1, :-1], scores.class_names
    pairs = sorted(((matrix[i, j], i, j) for i, j in np.argwhere(matrix) if i != j), reverse=True)
    return [["labelled", "detected as", "times"], *([names[i], names[j], n] for n, i, j in pairs[:_CONFUSIONS_SHOWN])]


def _chart(name: str, curve: ScoreCurve, conf: float) -> str:
    """In a square of 100, with a dashed line at the threshold in use and a solid one at the best."""

    def line(style: str, values: np.ndarray) -> str:
        points = (f"{100 * x:.0f},{100 - 100 * y:.1f}" for x, y in zip(THRESHOLDS, values, strict=True) if y >= 0)
        return f'<polyline class="{style}" points="{" ".join(points)}"/>'

    marks = {"used": conf, "best": curve.best_conf}
    shapes = [f'<path class="{style}" d="M{100 * at:g} 0V100"/>' for style, at in marks.items() if at is not None]
    shapes += [f'<text x="{100 * at:g}" y="109">{at:g}</text>' for at in (0, 0.5, 1)]
    shapes += [f'<text x="-8" y="{102 - at}">{at}</text>' for at in (50, 100)]
    caption = "finds nothing"
    if (best := curve.best) is not None:
        caption = f"from {curve.best_conf:g}: {curve.precision[best]:.0%} and {curve.recall[best]:.0%}"
    return (
        '<figure class="chart"><svg viewBox="-16 -4 122 116"><path class="grid" d="M0 0H100V100H0ZM50 0V100M0 50H100"/>'
        f"{''.join(shapes)}{line('precision', curve.precision)}{line('recall', curve.recall)}</svg>"
        f"<figcaption><b>{escape(name)}</b> ({curve.objects})<br>{caption}</figcaption></figure>"
    )


def _doubts(evaluation: Evaluation, root: Path, most: int, report: ProgressFn) -> Iterator[str]:
    doubts = label_doubts(evaluation.scores)
    yield f"<h3>Likely label mistakes: {len(doubts)}</h3>"
    if len(doubts) > most:
        yield f"<p>These are the likeliest {most}. <code>--json</code> lists them all.</p>"
    shown, cards = doubts[:most], dict[int, str]()
    by_image = sorted(range(len(shown)), key=lambda index: shown[index].sample.path)
    for sample, indices in groupby(by_image, lambda index: shown[index].sample):
        report("Drawing labels", len(cards), len(shown))
        image = _read(sample, evaluation.bands)
        cards |= {index: _doubt(shown[index], image, root) for index in indices}
    yield _row(cards[index] for index in sorted(cards))


def _doubt(doubt: LabelDoubt, image: Image, root: Path) -> str:
    x1, y1, x2, y2 = doubt.box
    side = max(2.5 * (x2 - x1), 2.5 * (y2 - y1), 64)
    left, top, scale = (x1 + x2 - side) / 2, (y1 + y2 - side) / 2, _CROP_SIDE / side
    zoom = scale * doubt.sample.width / image.shape[1]  # a large raster is read smaller than it is
    crop = cv2.warpAffine(image, np.array([[zoom, 0, -left * scale], [0, zoom, -top * scale]]), (_CROP_SIDE,) * 2)
    said = [f"labelled {doubt.labelled}"] * bool(doubt.labelled)
    said += [f"detected {doubt.detected} {doubt.score:.2f}"] if doubt.detected else []
    outline = (
        f'<svg viewBox="{left:.1f} {top:.1f} {side:.1f} {side:.1f}">{_rect("doubted", doubt.box, doubt.kind)}</svg>'
    )
    place = f"{_name(doubt.sample, root)} at {(x1 + x2) / 2:.0f}, {(y1 + y2) / 2:.0f}"
    return (
        f'<figure class="doubt"><div><img src="{_data_url(crop)}" alt="">{outline}</div>'
        f"<figcaption><b>{doubt.kind}</b><br>{escape(', '.join(said))}<br><small>{place}</small></figcaption></figure>"
    )


def _pictures(evaluation: Evaluation, root: Path, most: int, report: ProgressFn) -> Iterator[str]:
    scores = evaluation.scores
    counted = sorted(((review.errors, review) for review in scores.reviews), key=lambda item: -sum(item[0].values()))
    wrong = [(errors, review) for errors, review in counted if any(errors.values())]
    yield f'<h3 id="pictures">Pictures with errors, worst first: {len(wrong)} of {scores.images}</h3>'
    yield '<div class="pictures">'
    for done, (errors, review) in enumerate(wrong[:most]):
        report("Drawing pictures", done, min(most, len(wrong)))
        sample, image = review.sample, _read(review.sample, evaluation.bands)
        shown = cv2.resize(image, sample_size(image.shape[:2], _PICTURE_SIDE)[::-1], interpolation=cv2.INTER_AREA)
        counts = " ".join(f'<span class="{kind}">{n} {_in_words(kind)}</span>' for kind, n in errors.items() if n)
        boxes = list(_boxes(review, scores.class_names))
        cut = f" ({_MAX_BOXES} of its {len(boxes)} boxes are drawn)" * (len(boxes) > _MAX_BOXES)
        yield (
            f'<figure class="picture" tabindex="0"><figcaption>{_name(sample, root)} {counts}{cut}</figcaption><div>'
            f'<img loading="lazy" src="{_data_url(shown)}" width="{sample.width}" height="{sample.height}" alt="">'
            f'<svg viewBox="0 0 {sample.width} {sample.height}">{"".join(boxes[-_MAX_BOXES:])}</svg></div></figure>'
        )
    yield "</div>"
    if rest := [[_relative(review.sample, root), *errors.values()] for errors, review in wrong[most:]]:
        table = _table([["picture", *map(_in_words, ERROR_KINDS)], *rest])
        yield f"<details><summary>The other {len(rest)}</summary>{table}</details>"


def _boxes(review: Review, names: Sequence[str]) -> Iterator[str]:
    """Errors come last, so that they lie on top."""
    sample, found, missed = review.sample, review.found, review.missed
    yield from (_rect("ignored", box, "ignored region") for box in sample.ignored)
    for index in np.flatnonzero(~missed):
        yield _rect("truth", sample.boxes[index], f"label: {names[sample.class_ids[index]]}")
    for index in np.argsort(review.outcomes != Outcome.CORRECT, kind="stable"):
        outcome = Outcome(review.outcomes[index])
        title = f"{_in_words(outcome.name.lower())}: {names[found.class_ids[index]]} {found.scores[index]:.2f}"
        if outcome == Outcome.CONFUSED:
            title += f", labelled {names[sample.class_ids[review.targets[index]]]}"
        yield _rect(_STYLES[outcome], found.boxes[index], title)
    for index in np.flatnonzero(missed):
        yield _rect("missed", sample.boxes[index], f"missed: {names[sample.class_ids[index]]}")


def _rect(style: str, box: Iterable[float], title: str) -> str:
    x1, y1, x2, y2 = box
    place = f'x="{x1:.1f}" y="{y1:.1f}" width="{x2 - x1:.1f}" height="{y2 - y1:.1f}"'
    return f'<rect class="{style}" {place}><title>{escape(title)}</title></rect>'


def _read(sample: Sample, bands: Bands | None) -> Image:
    return next(frames_of([sample], bands)).image


def _data_url(image: np.ndarray) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(encode_image(image, '.jpg', _JPEG_QUALITY)).decode()}"


def _relative(sample: Sample, root: Path) -> Path:
    return sample.path.relative_to(root) if sample.path.is_relative_to(root) else sample.path


def _name(sample: Sample, root: Path) -> str:
    return escape(str(_relative(sample, root)))


def _in_words(kind: str) -> str:
    return kind.replace("_", " ")
