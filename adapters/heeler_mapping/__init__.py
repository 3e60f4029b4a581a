"""Reads an application's own log, as a YAML file of JMESPath expressions describes it.

``_language`` reads that file, with ``_expressions`` for its JMESPath and ``_values`` for what each
field must be. ``_converter`` goes through the log. ``_facts`` applies the mapping to each record,
and ``_runs`` makes a run of the facts, with ``_steps`` for its model calls and tool calls.
"""

from importlib.util import find_spec
from os import PathLike
from pathlib import Path

from heeler import HeelerError
from heeler.plugin import SplittingConverter


def _open_mapping(path: str | PathLike[str]) -> SplittingConverter:
    """Return the converter that a mapping describes. This is the entry point."""
    if find_spec("jmespath") is None:
        advice = 'install the `map` extra (in a clone: pip install ".[map]")'
        raise HeelerError(f"to read a log through a mapping, {advice}")
    from heeler_mapping._converter import MappedConverter

    return MappedConverter(Path(path))
