"""The gate's figures as a few lines of text."""

from rsedge.export.verdict import MIN_SMALL_OBJECTS, Run, Verdict
from rsedge.util.text_tables import format_table, printable

_NAMED_LAYERS = 8


def format_verdict(verdict: Verdict) -> str:
    against = "labels" if verdict.against == "labels" else "what the float model finds"
    when = "Measured earlier, and stored in the model" if verdict.stored else "Measured now"
    header = [
        "",
        "mAP",
        "mAP50",
        "small AP" if verdict.against == "labels" else "small AP50",
        f"recall at {verdict.conf:g}",
    ]
    lines = [
        f"{when}: {verdict.objects:,} objects in {verdict.images:,} images, against {against}",
        *format_table([header, *(_row(run, verdict.runs[0]) for run in verdict.runs)]).splitlines(),
    ]
    if verdict.against != "labels":
        lines.append("Without labels, --max-drop applies to mAP50: mAP counts shifts too slight to matter.")
    if 0 < verdict.small_objects < MIN_SMALL_OBJECTS:
        lines.append(f"Small AP is not judged: only {verdict.small_objects} objects are under 32x32 px.")
    if verdict.calibration:
        lines.append(f"Calibration: {verdict.calibration}.")
    if layers := verdict.float_layers:
        more = f" and {len(layers) - _NAMED_LAYERS} more" if len(layers) > _NAMED_LAYERS else ""
        lines.append(f"Returned to FP16: {', '.join(layers[:_NAMED_LAYERS])}{more}.")
    lines.append(f"{'Passed' if verdict.passed else 'Failed'}, with --max-drop {verdict.max_drop:g}.")
    return "\n".join(map(printable, lines))


def _row(run: Run, baseline: Run) -> list[str]:
    def cell(value: float | None, before: float | None) -> str:
        if value is None or before is None:
            return "-"
        return f"{100 * value:.1f}" + ("" if run is baseline else f" ({100 * (value - before):+.2f})")

    figures = ("map", "map50", "small_ap", "recall")
    return [run.name, *(cell(getattr(run, figure), getattr(baseline, figure)) for figure in figures)]
