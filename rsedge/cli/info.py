import json
from pathlib import Path

import click

from rsedge.cli.options import json_option, model_option, names_option


@click.command("info")
@model_option
@names_option
@json_option
def command(model: str | Path | None, names: Path | None, as_json: bool) -> None:
    """Show this machine, what was compiled, and a model. For whatever is missing, it gives the fix."""
    from rsedge.app import system_info
    from rsedge.runtime.settings import model_for

    parts, opened = system_info.components(), model_for(model, names, int8=False)
    click.echo(
        json.dumps(system_info.as_json(parts, opened), indent=2) if as_json else system_info.as_text(parts, opened)
    )
