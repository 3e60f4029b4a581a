"""The commands that help to set a project up: ``init``, ``schema`` and ``adapters``."""

import json
import re
import shlex
from collections.abc import Iterator
from importlib import metadata, resources
from pathlib import Path

import click

from heeler._errors import HeelerError, how_to_install
from heeler._files import write_whole
from heeler._reading.detection import STORED
from heeler._registry import distribution_of, entry_points, load_plugin
from heeler._text import printable
from heeler_toolkit._cli.options import custom_scorers
from heeler_toolkit._cli.output import reserve_stdout, write_out
from heeler_toolkit._reports.terminal import Line, print_lines

_STARTER_FILES = ("refund.yaml", "agent.py", "traces/refund.jsonl")
_NEXT_STEPS = (
    "Check the two recorded runs:",
    "  {run}",
    "Run the agent once for real, and commit the cassette that this records:",
    "  {run} {options} --mode record",
    "From then on, as in CI, run it with no key and no side effect:",
    "  {run} {options}",
)
_PLUGIN_GROUPS = {
    "hooks": "Frameworks, for heeler.capture()",
    "converters": "Formats",
    "dialects": "Span vocabularies",
    "models": "Models, for LLMJudge",
    "scorers": "Plugin scorers",
}
# As in: pyarrow>=14; extra == "parquet"
_REQUIREMENT_OF_AN_EXTRA = re.compile(r"""(?P<package>[\w.-]+).*extra == ['"](?P<extra>[\w-]+)""")
_EXTRAS_NOT_LISTED = ("all", "test")


@click.command()
@click.argument("folder", default="evals", type=click.Path(path_type=Path))
def init(folder: Path) -> None:
    """Write an example suite, two runs and a stand-in agent into FOLDER (default: evals)."""
    for name in _STARTER_FILES:
        if (folder / name).exists():
            raise HeelerError(f"{folder / name}: it exists already, so nothing was written")
    starter = resources.files("heeler_toolkit._cli") / "starter"
    for name in _STARTER_FILES:
        write_whole(folder / name, [(starter / name).read_bytes()])
        click.echo(printable(f"Wrote {folder / name}"), err=True)
    suite = "" if folder == Path("evals") else f" {shlex.quote(str(folder))}"
    agent = "evals.agent" if folder == Path("evals") else str(folder / "agent.py")
    options = shlex.join(["--agent", f"{agent}:reply", "--cassettes", str(folder / "cassettes")])
    for line in _NEXT_STEPS:
        click.echo(printable(line.format(run=f"heeler run{suite}", options=options)), err=True)


@click.command()
@custom_scorers
@click.option("-o", "--output", metavar="FILE", default="-", help="Where to write; - is stdout.")
def schema(plugins: tuple[str, ...], output: str) -> None:
    """Print the JSON Schema of suites, with your own scorers, for an editor to use."""
    # These import every scorer, which the other commands here do not need.
    from heeler_toolkit._suites.json_schema import suite_schema
    from heeler_toolkit._suites.load import project_catalogue

    reserve_stdout()
    text = json.dumps(suite_schema(project_catalogue(plugins)), indent=1)
    write_out(output, [f"{text}\n".encode()])


@click.command()
def adapters() -> None:
    """List what is installed, and the extra for what is not."""
    print_lines([*_plugin_lines(), *_extra_lines()])


def _plugin_lines() -> Iterator[Line]:
    for group, title in _PLUGIN_GROUPS.items():
        if entry_points(group):
            yield [(title, "bold")]
        if group == "converters":
            yield _row(STORED, "Heeler's own JSON Lines, as `heeler convert` writes it.")
        for name, entry_point in entry_points(group).items():
            try:
                docstring = load_plugin(group, name).__doc__ or ""
            except HeelerError as error:
                yield _row(name, f"broken: {error}", "red")
                continue
            summary = docstring.strip().partition("\n")[0]
            if (distribution := distribution_of(entry_point)) != "heeler":
                summary += f" (from {distribution})"
            yield _row(name, summary)


def _extra_lines() -> Iterator[Line]:
    packages_of: dict[str, list[str]] = {}
    for requirement in metadata.requires("heeler") or ():
        match = _REQUIREMENT_OF_AN_EXTRA.match(requirement)
        if match and match["extra"] not in _EXTRAS_NOT_LISTED:
            packages_of.setdefault(match["extra"], []).append(match["package"])
    yield [("Extras", "bold")]
    for extra, packages in packages_of.items():
        try:
            versions = ", ".join(f"{package} {metadata.version(package)}" for package in packages)
            yield _row(extra, f"installed: {versions}", "green")
        except metadata.PackageNotFoundError:
            yield _row(extra, f"missing; {how_to_install(extra)}", "yellow")


def _row(name: str, text: str, style: str = "") -> Line:
    return [(f"  {name:15} ", "cyan"), (text, style)]
