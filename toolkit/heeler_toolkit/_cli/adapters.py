"""``heeler adapters``."""

import re
from collections.abc import Iterator
from importlib import metadata

import click

from heeler._errors import HeelerError, how_to_install
from heeler._reading.detection import STORED
from heeler._registry import entry_points, load_plugin, provider
from heeler_toolkit._reports.lines import Line
from heeler_toolkit._reports.terminal import print_lines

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
            origin = "" if provider(point) == "heeler" else f" (from {provider(point)})"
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
