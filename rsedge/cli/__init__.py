"""The `rsedge` command. Each subcommand is a module that turns options into one call of the library."""

import importlib
import logging
import sys
from contextlib import suppress
from importlib.metadata import entry_points

import click

from rsedge.errors import RsedgeError
from rsedge.util.text_tables import printable
from rsedge.version import __version__

_BUILT_IN = ("batch", "bench", "check", "data", "eval", "export", "info", "pick", "run")
_ENTRY_POINT_GROUP = "rsedge.commands"
_SETTING_TYPES = (click.types.IntParamType, click.types.FloatParamType, click.Choice)
_SETTINGS = ("device", "imgsz")


class _LazyGroup(click.Group):
    """Imports only the command that is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*_BUILT_IN, *entry_points(group=_ENTRY_POINT_GROUP).names})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _BUILT_IN:
            return importlib.import_module(f"rsedge.cli.{cmd_name}").command
        return next((point.load() for point in entry_points(group=_ENTRY_POINT_GROUP, name=cmd_name)), None)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None and not ctx.resilient_parsing:
            _refuse_repeats(click.Context(command, ctx, name), rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` has had enough
        except (RsedgeError, OSError) as error:
            raise click.ClickException(printable(str(error))) from error


def _refuse_repeats(ctx: click.Context, words: list[str]) -> None:
    """click keeps an option's last value. That lets a script override a setting, but it would drop an input."""
    lenient = click.Context(ctx.command, resilient_parsing=True, ignore_unknown_options=True)
    given = ctx.command.make_parser(lenient).parse_args(list(words))[2]
    for option in given:
        takes_one = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
        is_setting = isinstance(option.type, _SETTING_TYPES) or option.name in _SETTINGS
        if takes_one and not is_setting and given.count(option) > 1:
            raise click.UsageError(f"{option.opts[0]} is given {given.count(option)} times. Give it once.", ctx)


class _StderrHandler(logging.Handler):
    """Looks `sys.stderr` up for each message, because a progress bar replaces it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        with suppress(OSError):  # a message that nobody is left to read must not end a flight's recording
            print(prefix + printable(record.getMessage()), file=sys.stderr, flush=True)


_HANDLER = _StderrHandler()


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, prog_name="rsedge")
def main() -> None:
    """Find small, densely packed objects in aerial imagery, in real time.

    Start with: rsedge run --source flight.mp4 --out found.mp4
    """
    for package in ("rsedge", "rsedge_calibration", "rsedge_train"):
        logging.getLogger(package).addHandler(_HANDLER)
        logging.getLogger(package).setLevel(logging.INFO)
