"""Checks from a suite's ``asserts`` that are in memory, and whose author is not trusted."""

from importlib import import_module
from typing import Any

from heeler._errors import HeelerError, unknown
from heeler._scorers.base import Scorer, kind_of
from heeler._yaml import LocatedMap
from heeler_toolkit._suites.borrowed.agenteval import KINDS
from heeler_toolkit._suites.catalogue import Catalogue, Factory, is_scorer_class
from heeler_toolkit._suites.data_suite import DataSuite

_CALLS_A_MODEL = "llm_judge"


class _BuiltIn(Catalogue):
    """The scorers that need nothing but the trace. No plugin is looked for."""

    def __init__(self) -> None:
        heeler = import_module("heeler")
        exported = {kind_of(name): getattr(heeler, name) for name in heeler.__all__}
        self._factories: dict[str, Factory] = {
            kind: value for kind, value in exported.items() if is_scorer_class(value)
        } | KINDS
        del self._factories[_CALLS_A_MODEL]

    def kinds(self) -> list[str]:
        return sorted(self._factories)

    def factory(self, kind: str) -> Factory:
        if kind == _CALLS_A_MODEL:
            raise HeelerError(f"{kind} calls a model, so only a suite on disk may use it")
        if kind not in self._factories:
            raise HeelerError(unknown("built-in kind", kind, self.kinds()))
        return self._factories[kind]


class InlineAsserts(DataSuite):
    """With no file and no lines, an error gives a path, such as ``asserts[1].scorers[0]``."""

    def __init__(self) -> None:
        self._catalogue = _BuiltIn()
        self._places: dict[int, str] = {}

    def checks(self, asserts: Any) -> list[Scorer]:
        try:
            return self._checks(self._located({"asserts": asserts}, ""), "asserts")
        except RecursionError:
            raise HeelerError("asserts: they are nested too deeply") from None

    def _located(self, value: Any, place: str) -> Any:
        if isinstance(value, list):
            return [self._located(item, f"{place}[{n}]") for n, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        located = LocatedMap((k, self._located(v, f"{place}.{k}")) for k, v in value.items())
        self._places[id(located)] = place.removeprefix(".")
        return located

    def _error(self, item: LocatedMap, key: str | None, problem: str) -> HeelerError:
        place = self._places[id(item)]
        return HeelerError(f"{place}: {problem}" if place else problem)
