import json
from pathlib import Path

import click

from rsedge.cli.options import json_option, model_option


@click.command("info")
@model_option
@json_option
def command(model: Path | None, as_json: bool) -> None:
    """Show this machine, what was compiled, and a model. For whatever is missing, it gives the fix."""
    from rsedge.app import system_info
    from rsedge.model import load_model

    parts, opened = system_info.survey(), load_model(model)
    click.echo(
        json.dumps(system_info.as_json(parts, opened), indent=2) if as_json else system_info.as_text(parts, opened)
    )
