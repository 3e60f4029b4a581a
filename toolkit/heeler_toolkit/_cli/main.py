"""The command group. Exit status: 0, all passed; 1, a check did not; 2, the job was not done."""

import logging
import sys
import traceback
from typing import Any

import click

from heeler._errors import HeelerError, ProblemsError
from heeler._registry import entry_points, load_plugin, warn
from heeler._text import masked_text, printable

_COULD_NOT_RUN, _INTERRUPTED = 2, 130
_SECTIONS = {
    "Test an agent": ("init", "suggest", "run", "mutate", "baseline", "check"),
    "Look into runs": ("inspect", "analyze", "replay", "convert"),
    "Watch production": ("serve", "watch", "stats", "list", "import", "export", "prune"),
}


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

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Group them by job, in the order in which they are first needed."""
        names = self.list_commands(ctx)
        others = [name for name in names if all(name not in own for own in _SECTIONS.values())]
        for title, own in (*_SECTIONS.items(), ("Other commands", others)):
            found = ((name, self.get_command(ctx, name)) for name in own if name in names)
            rows = [(f"{n:8}", c.get_short_help_str(200)) for n, c in found if c and not c.hidden]
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        logger, handler = logging.getLogger("heeler"), _Warnings()
        logger.addHandler(handler)
        try:
            return super().main(*args, **kwargs)
        except HeelerError as error:
            for line in error.lines if isinstance(error, ProblemsError) else [str(error)]:
                click.echo(f"error: {_shown(line)}", err=True)
            sys.exit(_COULD_NOT_RUN)
        except Exception:
            # Python would exit with 1, which says that the agent failed.
            lines = [*traceback.format_exc().splitlines(), "error: this is a fault in Heeler"]
            click.echo("\n".join(map(_shown, lines)), err=True)
            sys.exit(_COULD_NOT_RUN)
        finally:
            logger.removeHandler(handler)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)


def _shown(message: str) -> str:
    return printable(masked_text(message))


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(f"warning: {_shown(record.getMessage())}", err=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="heeler", prog_name="heeler")
def main() -> None:
    """Test what an AI agent did, whatever framework ran it."""
