"""The checks' thresholds, from ``[tool.heeler.watch]`` or from a file of their own.

An agent's own table overrides the general one, and ``false`` turns a check off. An unknown key or a
senseless value is an error, since a threshold that is ignored would go unnoticed.
"""

import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import timedelta
from math import inf
from pathlib import Path
from typing import Any

from heeler import HeelerError
from heeler_toolkit.internals import period, read_config, unknown


@dataclass(frozen=True)
class Thresholds:
    """The limits of the checks for one agent. None turns a check off."""

    error_rate: float | None = 0.3
    min_calls: int = 6
    repeated_failure: int | None = 5
    output_growth: float | None = 5
    output_shrink: float | None = 10
    same_input: float | None = 3
    latency: float | None = 10
    tokens: float | None = 3
    cost: float | None = 3
    silence: timedelta | None = timedelta(minutes=30)


@dataclass(frozen=True)
class Settings:
    """The thresholds of every agent."""

    general: Thresholds = field(default_factory=Thresholds)
    agents: dict[str, Thresholds] = field(default_factory=dict)

    def of(self, agent: str) -> Thresholds:
        return self.agents.get(agent, self.general)


def _number_between(low: float, high: float, kind: Any, words: str) -> Callable[[Any], Any]:
    """Return a reader of a number that is strictly between two others."""

    def read(value: Any) -> Any:
        if isinstance(value, bool) or not isinstance(value, kind) or not low < value < high:
            raise HeelerError(f"it must be {words}, not {value!r}")
        return value

    return read


_FACTORS = ("output_growth", "output_shrink", "same_input", "latency", "tokens", "cost")
_READERS: dict[str, Callable[[Any], Any]] = {
    "error_rate": _number_between(0, 1, float, "a share between 0 and 1, such as 0.3"),
    "min_calls": _number_between(0, inf, int, "a whole number above 0"),
    "repeated_failure": _number_between(1, inf, int, "a whole number above 1"),
    "silence": lambda value: period(str(value)),
    **dict.fromkeys(_FACTORS, _number_between(1, inf, int | float, "a factor above 1")),
}


def read_settings(file: Path | None) -> Settings:
    if file is None:
        config = read_config()
        return _parse_settings(
            config.watch, f"{config.root / 'pyproject.toml'}: [tool.heeler.watch]"
        )
    try:
        return _parse_settings(tomllib.loads(file.read_text("utf-8-sig")), str(file))
    except OSError as error:
        raise HeelerError(f"{file}: {error.strerror}") from None
    except ValueError as error:
        raise HeelerError(f"{file}: {error}") from None


def _parse_settings(given: Any, where: str) -> Settings:
    table = _as_table({} if given is None else given, where)
    agents = _as_table(table.pop("agents", {}), f"{where}: agents")
    general = _override(Thresholds(), table, where, "agents")
    by_agent = {
        name: _override(general, own, f"{where}: agents.{name}") for name, own in agents.items()
    }
    return Settings(general, by_agent)


def _override(defaults: Thresholds, table: Any, where: str, *other_keys: str) -> Thresholds:
    values: dict[str, Any] = {}
    for written, value in _as_table(table, where).items():
        key = written.replace("-", "_")
        if key not in _READERS:
            raise HeelerError(f"{where}: {unknown('key', key, [*_READERS, *other_keys])}")
        is_turned_off = value is False and key != "min_calls"  # min_calls is not a check
        try:
            values[key] = None if is_turned_off else _READERS[key](value)
        except HeelerError as error:
            raise HeelerError(f"{where}: {key}: {error}") from None
    return replace(defaults, **values)


def _as_table(value: Any, where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise HeelerError(f"{where} must be a table")
    return dict(value)
