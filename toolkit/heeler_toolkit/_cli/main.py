"""The group of commands: finding each, listing them in ``--help``, and showing their errors.

The exit status is 0 if all passed, 1 if a check did not, and 2 if the job could not be done. So a
crash exits with 2, and not with Python's usual 1, which would say that the agent had failed.
"""

import logging
import sys
import traceback
from typing import Any

import click

from heeler._errors import HeelerError, ProblemsError
from heeler._registry import entry_points, load_plugin, warn
from heeler._secrets import masked_text
from heeler._text import printable

INTERRUPTED = 130
_COULD_NOT_RUN = 2
_SECTIONS = {
    "Test an agent": ("init", "suggest", "run", "mutate", "pin", "baseline", "check"),
    "Look into runs": ("inspect", "analyze", "replay", "convert"),
    "Watch production": ("serve", "watch", "stats", "list", "import", "export", "prune"),
}


class _PluginCommands(click.Group):
    """Imports each command only when it is needed, so a broken one does not stop the others."""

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
        """List the commands by job, in the order in which a user first needs them."""
        installed = self.list_commands(ctx)
        in_a_section = {name for names in _SECTIONS.values() for name in names}
        others = [name for name in installed if name not in in_a_section]
        for title, names in {**_SECTIONS, "Other commands": others}.items():
            rows = []
            for name in names:
                command = self.get_command(ctx, name) if name in installed else None
                if command and not command.hidden:
                    rows.append((f"{name:8}", command.get_short_help_str(200)))
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        logger = logging.getLogger("heeler")
        handler = _WarningHandler()
        logger.addHandler(handler)
        try:
            return super().main(*args, **kwargs)
        except HeelerError as error:
            lines = error.lines if isinstance(error, ProblemsError) else [str(error)]
            for line in lines:
                click.echo(f"error: {_safe_to_show(line)}", err=True)
            sys.exit(_COULD_NOT_RUN)
        except Exception:
            crash = [*traceback.format_exc().splitlines(), "error: this is a fault in Heeler"]
            click.echo("\n".join(map(_safe_to_show, crash)), err=True)
            sys.exit(_COULD_NOT_RUN)
        finally:
            logger.removeHandler(handler)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)


def _safe_to_show(message: str) -> str:
    return printable(masked_text(message))


class _WarningHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(f"warning: {_safe_to_show(record.getMessage())}", err=True)


@click.group(cls=_PluginCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="heeler", prog_name="heeler")
def main() -> None:
    """Test what an AI agent did, whatever framework ran it."""
