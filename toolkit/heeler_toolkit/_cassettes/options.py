"""The options of a cassette, and which tools they let run."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from heeler._scorers import parameters
from heeler._secrets.formats import Patterns
from heeler_toolkit._cassettes.calls import ToolCall
from heeler_toolkit._cassettes.delegation import only_runs_an_agent

Mode = Literal["record", "replay", "live-model"]

_names = parameters.list_of(parameters.text, may_be_empty=True)


def _arguments_by_tool(value: Any) -> dict[str, list[str]]:
    return {parameters.text(k): _names(names) for k, names in parameters.mapping(value).items()}


LiveTools = Annotated[Sequence[str], _names]
Match = Annotated[Mapping[str, Sequence[str]], _arguments_by_tool]
Ignore = Annotated[
    Sequence[str | re.Pattern[str]], parameters.list_of(parameters.regex, may_be_empty=True)
]


@dataclass(kw_only=True)
class Options:
    """What ``heeler.cassette`` takes, and what only a suite or a test adds."""

    path: Path
    mode: Mode = "replay"
    live_tools: LiveTools = ()
    match: Match = field(default_factory=dict)
    ignore: Ignore = ()
    secrets: Sequence[Patterns] = ()
    """What a suite's checks hold secret, beyond what Heeler knows."""
    how_to_record: str | None = None
    """The command that records this cassette."""

    def __post_init__(self) -> None:
        parameters.check_fields(self, "cassette")
        if self.how_to_record is None:
            self.how_to_record = f'with heeler.cassette({str(self.path)!r}, mode="record")'

    def is_live(self, call: ToolCall) -> bool:
        return any(name in self.live_tools for name in call.names)

    def arguments_to_match(self, call: ToolCall) -> Sequence[str] | None:
        """Return the arguments that must agree, or None if all must."""
        return next((self.match[name] for name in call.names if name in self.match), None)

    def lets_delegate(self, call: ToolCall) -> bool:
        """Say whether a tool runs because it only runs an agent, whose calls the cassette has.

        To name it in ``match`` is to ask for its recorded result instead.
        """
        if self.arguments_to_match(call) is not None:
            return False
        return call.use.delegates or only_runs_an_agent(call.use)
