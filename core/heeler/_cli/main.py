"""The command group. Exit status: 0, all passed; 1, a check did not; 2, the job was not done."""

import logging
import sys
import traceback
from typing import Any

import click

from heeler._errors import HeelerError, ProblemsError
from heeler._registry import entry_points, load_plugin, warn
from heeler._text import printable

_COULD_NOT_RUN, _INTERRUPTED = 2, 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(entry_points("commands"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        try:
            command = load_plugin("commands", cmd_name)
            if not isinstance(command, click.Command):
                raise HeelerError(f"the plugin {cmd_name!r} is not a click command")
        except HeelerError as error:
            if cmd_name not in entry_points("commands"):
                raise click.UsageError(printable(str(error)), ctx) from None
            warn(str(error))
            return None
        return command

    def main(self, *args: Any, **kwargs: Any) -> Any:
        logger, handler = logging.getLogger("heeler"), _Warnings()
        logger.addHandler(handler)
        try:
            return super().main(*args, **kwargs)
        except HeelerError as error:
            for line in error.lines if isinstance(error, ProblemsError) else [str(error)]:
                click.echo(f"error: {printable(line)}", err=True)
            sys.exit(_COULD_NOT_RUN)
        except Exception:
            # Python would exit with 1, which says that the agent failed.
            lines = [*traceback.format_exc().splitlines(), "error: this is a fault in Heeler"]
            click.echo("\n".join(map(printable, lines)), err=True)
            sys.exit(_COULD_NOT_RUN)
        finally:
            logger.removeHandler(handler)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(f"warning: {printable(record.getMessage())}", err=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="heeler", prog_name="heeler")
def main() -> None:
    """Test what an AI agent did, whatever framework ran it."""
