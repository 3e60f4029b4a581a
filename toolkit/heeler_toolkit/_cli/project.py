"""WRITE THIS DOCSTRING."""

import json
import re
from collections.abc import Iterator
from importlib import metadata, resources
from pathlib import Path

import click

from heeler._errors import HeelerError, how_to_install
from heeler._files import write_whole
from heeler._reading.detection import STORED
from heeler._registry import distribution_of, entry_points, load_plugin
from heeler._text import printable
from heeler_toolkit._cli.output import reserve_stdout, write_out
from heeler_toolkit._reports.terminal import Line, print_lines
from heeler_toolkit._suites.json_schema import suite_schema
from heeler_toolkit._suites.load import project_catalogue

# FORMER MODULE init: ``heeler init``.

_FILES = ("refund.yaml", "agent.py", "traces/refund.jsonl")


@click.command()
@click.argument("folder", default="evals", type=click.Path(path_type=Path))
def init(folder: Path) -> None:
    """Write an example suite, two runs and a stand-in agent into FOLDER (default: evals)."""
    for name in _FILES:
        if (folder / name).exists():
            raise HeelerError(f"{folder / name}: it exists already, so nothing was written")
    for name in _FILES:
        write_whole(
            folder / name,
            [(resources.files("heeler_toolkit._cli") / "starter" / name).read_bytes()],
        )
        click.echo(printable(f"Wrote {folder / name}"), err=True)
    suite = "" if folder == Path("evals") else f" {folder}"
    click.echo(printable(f"Now try: heeler run{suite}"), err=True)


# FORMER MODULE schema: ``heeler schema``.


@click.command()
@click.option("--plugin", "plugins", metavar="MODULE", multiple=True, help="Custom scorers.")
@click.option("-o", "--output", metavar="FILE", default="-", help="Where to write; - is stdout.")
def schema(plugins: tuple[str, ...], output: str) -> None:
    """Print the JSON Schema of suites, with your own scorers, for an editor to use."""
    reserve_stdout()
    text = json.dumps(suite_schema(project_catalogue(plugins)), indent=1)
    write_out(output, [f"{text}\n".encode()])


# FORMER MODULE adapters: ``heeler adapters``.

_GROUPS = {
    "hooks": "Frameworks, for heeler.capture()",
    "converters": "Formats",
    "dialects": "Span vocabularies",
    "models": "Models, for LLMJudge",
    "scorers": "Plugin scorers",
}
_NOT_FEATURES = ("all", "test")


@click.command()
def adapters() -> None:
    """List what is installed, and the extra for what is not."""
    print_lines([*_plugins(), *_extras()])


def _plugins() -> Iterator[Line]:
    for group, title in _GROUPS.items():
        if entry_points(group):
            yield [(title, "bold")]
        if group == "converters":
            yield _row(STORED, "Heeler's own JSON Lines, as `heeler convert` writes it.")
        for name, point in entry_points(group).items():
            try:
                summary = (load_plugin(group, name).__doc__ or "").strip().partition("\n")[0]
            except HeelerError as error:
                yield _row(name, f"broken: {error}", "red")
                continue
            origin = (
                "" if distribution_of(point) == "heeler" else f" (from {distribution_of(point)})"
            )
            yield _row(name, summary + origin)


def _extras() -> Iterator[Line]:
    needs: dict[str, list[str]] = {}
    for requirement in metadata.requires("heeler") or ():
        if match := re.match(r"""([\w.-]+).*extra == ['"]([\w-]+)""", requirement):
            needs.setdefault(match[2], []).append(match[1])
    yield [("Extras", "bold")]
    for extra, packages in needs.items():
        if extra in _NOT_FEATURES:
            continue
        try:
            versions = ", ".join(f"{package} {metadata.version(package)}" for package in packages)
            yield _row(extra, f"installed: {versions}", "green")
        except metadata.PackageNotFoundError:
            yield _row(extra, f"missing; {how_to_install(extra)}", "yellow")


def _row(name: str, text: str, style: str = "") -> Line:
    return [(f"  {name:15} ", "cyan"), (text, style)]
