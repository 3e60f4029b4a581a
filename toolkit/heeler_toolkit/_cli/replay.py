"""``heeler replay``."""

from typing import Any, get_args

import click

from heeler._capture.keeping import Keep, kept
from heeler._errors import HeelerError
from heeler._json import loads
from heeler._registry import warn
from heeler._schema.stored import to_line
from heeler._scorers.secrets.masking import Masker, patterns_of
from heeler_toolkit._cli.one_trace import (
    Finder,
    cases_for,
    checks_of,
    show,
    split_reference,
    trace_options,
)
from heeler_toolkit._cli.output import is_stdout, refuse_to_overwrite, write_out
from heeler_toolkit._cli.streams import reserve_stdout
from heeler_toolkit._diagnosis.replay import replay as replay_trace
from heeler_toolkit._reports.diagnosis_lines import replay_lines


@click.command()
@trace_options
@click.option(
    "--set",
    "settings",
    metavar="SPAN.KEY=VALUE",
    multiple=True,
    required=True,
    help="VALUE is JSON, or else text. Repeatable.",
)
@click.option(
    "--allow-unsafe", is_flag=True, help="Override spans that may have changed something."
)
@click.option("-o", "--output", metavar="FILE", help="Also save the changed copy.")
@click.option(
    "--keep",
    type=click.Choice(get_args(Keep)),
    default="redacted",
    help="What -o keeps of the text [redacted].",
)
def replay(
    reference: str,
    suite: str | None,
    plugins: tuple[str, ...],
    settings: tuple[str, ...],
    allow_unsafe: bool,
    output: str | None,
    keep: Keep,
    **reading: Any,
) -> None:
    """Change a step in a copy of a run, and see which findings and checks change.

    TRACE is a file, FILE#ID, or an id in the store. SPAN is a span's id, name or kind. No model or
    tool is called.
    """
    overrides = dict(map(_override, settings))
    refuse_to_overwrite(output, [split_reference(reference)[0]])
    if is_stdout(output):
        reserve_stdout()
    trace = Finder(**reading).one(reference)
    checks = checks_of(cases_for(trace, suite, plugins))
    result = replay_trace(trace, overrides, checks=checks, allow_unsafe=allow_unsafe)
    if not is_stdout(output):
        show(replay_lines(result), Masker(checks, trace, result.trace))
    if output is not None:
        write_out(output, map(to_line, kept([result.trace], keep, patterns_of(checks))))
    for name, why in result.errors.items():
        warn(f"the rule {name} broke: {why}")


def _override(setting: str) -> tuple[str, Any]:
    target, equals, text = setting.partition("=")
    if not equals:
        raise HeelerError(f"--set {setting}: write it as SPAN.KEY=VALUE")
    try:
        return target, loads(text)
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith(("[", "{")):
            raise HeelerError(f"--set {target}: the value is not valid JSON: {error}") from None
        return target, text
