"""The charts that a run leaves."""

import warnings
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from rsedge.evaluation import Scores

_MAX_NAMED = 40  # classes; more names could not be read


def _plot_history(history: list[dict[str, float]]) -> Figure:
    figure = Figure((11, 4), layout="constrained")
    epochs = [row["epoch"] for row in history]
    scores = ("map", "map50")
    losses = [name for name in history[0] if name not in ("epoch", *scores)]
    for title, names, axes in zip(
        ("Training loss", "Validation"), (losses, scores), figure.subplots(1, 2), strict=True
    ):
        for name in names:
            axes.plot(epochs, [row[name] for row in history], ".-", label=name)
        axes.set(title=title, xlabel="Epoch", ylim=(0, None))
        axes.legend()
    return figure


def _plot_precision_and_recall(scores: Scores) -> Figure:
    figure = Figure((9, 6), layout="constrained")
    axes = figure.subplots()
    for index, (name, precision) in enumerate(scores.pr_curves.items()):
        label = f"{scores.by_class[name].ap50:.2f} {name}"
        axes.plot(np.linspace(0, 1, len(precision)), precision, ("-", "--", ":", "-.")[index // 10 % 4], label=label)
    axes.set(title="At IoU 0.5", xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
    if len(scores.pr_curves) <= _MAX_NAMED:
        figure.legend(loc="outside right upper", fontsize="small", title="AP50")
    return figure


def _plot_confusion(scores: Scores) -> Figure:
    figure = Figure((9, 8), layout="constrained")
    axes = figure.subplots()
    shares = scores.confusion / np.maximum(scores.confusion.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(title=f"Detections of score {scores.conf:g} or more", xlabel="Detected", ylabel="Labelled")
    names = (*scores.class_names, "(nothing)")
    if len(names) <= _MAX_NAMED:
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
        axes.set_yticks(range(len(names)), names)
        for row, column in np.argwhere(scores.confusion):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, str(scores.confusion[row, column]), ha="center", va="center", color=colour)
    return figure


def save_charts(folder: Path, history: list[dict[str, float]], scores: Scores) -> None:
    # A class name is text, even with a dollar sign in it.
    with rc_context({"text.parse_math": False}), warnings.catch_warnings():
        # It may also be too long for the layout, or in a script that the font lacks. results.json has it whole.
        warnings.filterwarnings("ignore", "Glyph |Matplotlib currently does not support|constrained_layout not applied")
        _plot_history(history).savefig(folder / "curves.png")
        _plot_precision_and_recall(scores).savefig(folder / "pr-curves.png")
        _plot_confusion(scores).savefig(folder / "confusion.png")
