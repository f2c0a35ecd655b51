"""`rsedge check`."""

import json
import sys
from pathlib import Path

import click

from rsedge.cli.options import json_option, model_option
from rsedge.cli.progress import progress_bar


@click.command("check", short_help="Run every runner here against the reference.")
@model_option
@json_option
def command(model: str | Path | None, as_json: bool) -> None:
    """Run a model with every runner on this machine, compare each with the reference, and time it.

    With TensorRT this builds an engine, which can take minutes. The exit status is 1 if a runner fails or disagrees,
    or if there is a GPU that no runner can use. Paste the output into a bug report.
    """
    from rsedge.app.check import check_runners

    with progress_bar() as report:
        outcome = check_runners(model, report)
    click.echo(json.dumps(outcome.to_json(), indent=2) if as_json else outcome.to_text())
    sys.exit(0 if outcome.passed else 1)
