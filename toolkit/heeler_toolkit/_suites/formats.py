"""Other tools' suites, which adapters read under the entry point group ``heeler.suites``.

Such a suite is read as it is, and keeps its author's words in errors and reports. An adapter
writes only those members of ``SuiteFormat`` that its tool has. The group is not open to other
packages, since ``build_checks`` promises that a kind which it accepts runs none of their code.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from heeler._registry import distribution_of, entry_points, load_plugin
from heeler._scorers.base import Scorer
from heeler_toolkit._suites.case import TestCase

Kinds = Mapping[str, type[Scorer]]


@dataclass(frozen=True)
class SuiteFormat:
    """What one tool adds to Heeler's suites. Its entry point is a dict of these fields."""

    kinds: Kinds = field(default_factory=dict)
    """Checks for ``asserts``, by their ``kind``."""
    case_checks: Kinds = field(default_factory=dict)
    """Keys of a case whose value holds the parameters of one check."""
    files_listed_by: Callable[[Path], list[Path] | None] = lambda path: None
    """Returns the suite files that a manifest stands for, or None for any other file."""
    read_case: Callable[..., TestCase | None] = lambda item, shared, build_check: None
    """Returns the case that a mapping describes, or None if it is not in the tool's own form.

    ``shared`` are checks for every case. ``build_check(item, key, kinds)`` makes the one of the
    ``kinds`` that ``item[key]`` names.
    """
    schemas: Callable[..., dict[str, Any]] = lambda one_of: {}
    """Returns JSON Schemas: ``files`` and ``cases`` by a key that marks them, and ``definitions``.

    ``one_of(key, kinds)`` describes the mappings that ``build_check`` takes.
    """


@cache
def suite_formats() -> list[SuiteFormat]:
    return [
        SuiteFormat(**load_plugin("suites", name))
        for name, point in entry_points("suites").items()
        if distribution_of(point) == "heeler"
    ]


def borrowed_kinds() -> Kinds:
    return {kind: check for other in suite_formats() for kind, check in other.kinds.items()}


def case_checks() -> Kinds:
    return {key: check for other in suite_formats() for key, check in other.case_checks.items()}
