"""The YAML of a pinned case, with comments that say what each part is for.

No comment holds a trace's text, since a line break in one would start a key.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from heeler._files import write_whole
from heeler_toolkit._suggesting.draft import Check, asserts_yaml, one_line
from heeler_toolkit._suites.case import TestCase
from heeler_toolkit._suites.catalogue import Catalogue
from heeler_toolkit._suites.data_suite import DataSuite

_HEADING = """\
# An incident, pinned by Heeler. The cassette has what its tools gave, so with `--mode live-model`
# today's agent meets the same situation, and no tool really runs.
# Read the checks, and add what a right answer must say."""


@dataclass(kw_only=True)
class PinnedCase:
    name: str
    description: str
    messages: Sequence[Mapping[str, Any]]
    """What the agent is given in each turn: a ``user_message``, and any keywords."""
    match: Mapping[str, list[str]]
    checks: list[Check] = field(default_factory=list)
    checks_of_turns: dict[int, list[Check]] = field(default_factory=dict)
    """By the turn's number, from 1."""
    takes_every_run: bool = False

    @property
    def cassette(self) -> str:
        return f"cassettes/{self.name}.json"

    def yaml(self) -> str:
        lines = [_HEADING, f"id: {one_line(self.name)}"]
        lines.append(f"description: {one_line(self.description)}")
        lines += self._input()
        if self.takes_every_run:
            lines.append("select: {}  # every run in --traces, since none has just this input")
        lines += ["cassette:", f"  path: {one_line(self.cassette)}"]
        if self.match:
            lines.append("  match:  # only these must agree, since a model rewords the rest")
            lines += [
                f"    {one_line(tool)}: {one_line(kept)}" for tool, kept in self.match.items()
            ]
        lines += asserts_yaml(self.checks)
        return "\n".join(lines) + "\n"

    def _input(self) -> Iterator[str]:
        if len(self.messages) == 1 and not self.checks_of_turns:
            yield f"input: {_message(self.messages[0])}"
            return
        yield "turns:"
        for number, message in enumerate(self.messages, 1):
            if checks := self.checks_of_turns.get(number):
                yield f"  - input: {_message(message)}"
                yield from (f"    {line}" for line in asserts_yaml(checks, indent=4))
            else:
                yield f"  - {_message(message)}"


def cases_in(yaml: str, catalogue: Catalogue) -> list[TestCase]:
    """Read some YAML as ``heeler run`` would read its file."""
    with TemporaryDirectory(prefix="heeler-") as folder:
        path = Path(folder, "pinned.yaml")
        write_whole(path, [yaml.encode()])
        return DataSuite(path, catalogue).cases([])


def _message(given: Mapping[str, Any]) -> str:
    return one_line(given["user_message"] if len(given) == 1 else dict(given))
