"""``with heeler.cassette(path):``, which records a run or stands in for its models and tools."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from heeler._errors import BadArgumentError
from heeler._reading.paths import StrPath
from heeler_toolkit._cassettes.blocks import Block
from heeler_toolkit._cassettes.file import Loaded
from heeler_toolkit._cassettes.options import Mode, Options
from heeler_toolkit._cassettes.recording import Recorder
from heeler_toolkit._cassettes.replaying import Player


def cassette(
    path: StrPath,
    mode: Mode = "replay",
    *,
    live_tools: Sequence[str] = (),
    match: Mapping[str, Sequence[str]] | None = None,
    ignore: Sequence[str | re.Pattern[str]] = (),
) -> Block:
    """Record the model calls and tool results of a ``with`` block, or give them back.

    "record" really makes every call. "replay" makes none, and needs no key. "live-model" calls the
    model, and replays the tools. In those two, only the ``live_tools`` really run, and a call that
    is not in the cassette raises a ``HeelerError`` from the block, even if the agent catches it.

    ``match`` lists, by tool, the only arguments that must agree. ``ignore`` has patterns for text
    that is new in every run. A key whose whole name matches one is ignored with its value.
    """
    if not isinstance(path, str | os.PathLike):
        raise BadArgumentError(f"cassette: path: expected a file's path, but got {path!r}", "path")
    return block_for(
        Options(
            path=Path(path),
            mode=mode,
            live_tools=live_tools,
            match={} if match is None else match,
            ignore=ignore,
        )
    )


def block_for(options: Options, loaded: Loaded | None = None) -> Block:
    """Return a cassette's block. Pass what ``replaying.load`` gave, if it has been called."""
    return Recorder(options) if options.mode == "record" else Player(options, loaded)
