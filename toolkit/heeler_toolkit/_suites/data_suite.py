"""WRITE THIS DOCSTRING."""

import inspect
from collections.abc import Collection
from importlib import import_module
from pathlib import Path
from typing import Any

from heeler._errors import BadArgumentError, HeelerError, describe, unknown
from heeler._scorers.base import Scorer, kind_of
from heeler._scorers.parameters import wrong
from heeler._yaml import LocatedMap, read_yaml
from heeler_toolkit._suites.borrowed import agenteval, pyagenthound
from heeler_toolkit._suites.borrowed.agenteval import KINDS
from heeler_toolkit._suites.case import TestCase, Turn
from heeler_toolkit._suites.catalogue import Catalogue, Factory, is_scorer_class

# FORMER MODULE data_suite: Cases from YAML and JSON. Nothing in such a file can name code to import.

_RENAMED = {"id": "name", "asserts": "scorers"}
_CASE_KEYS = [
    *_RENAMED,
    *(name for name in inspect.signature(TestCase).parameters if name not in _RENAMED.values()),
]
# Passed to an agent that takes any keyword, these would silently check nothing.
_NOT_INPUTS = ("assert", "assertions", "checks", "scorers", "expect")
_FLAGS = ("optional", "critical")


class DataSuite:
    """One file: a case, a list of cases, or ``cases`` with ``asserts`` for all of them."""

    def __init__(self, path: Path, catalogue: Catalogue) -> None:
        self._path, self._catalogue = path, catalogue
        self._documents = [document for document in read_yaml(path) if document is not None]

    def cases(self, inherited: list[Scorer]) -> list[TestCase]:
        cases = []
        for document in self._documents:
            shared, items = inherited, document if isinstance(document, list) else [document]
            if isinstance(document, LocatedMap) and "cases" in document:
                self._refuse_unknown(document, ["cases", "asserts"])
                shared = [*inherited, *self._checks(document, "asserts")]
                items = self._list(document, "cases")
            alone = len(items) == 1 == len(self._documents)
            cases += [
                self._case(item, shared, self._path.stem if alone else None) for item in items
            ]
        if not cases:
            raise HeelerError(f"{self._path}: the suite has no cases")
        return cases

    def checks_for_every_case(self) -> list[Scorer]:
        match self._documents:
            case [LocatedMap() as document]:
                self._refuse_unknown(document, ["asserts"])
                return self._checks(document, "asserts")
        raise HeelerError(f"{self._path}: expected one mapping, with the key asserts")

    def _case(self, item: Any, shared: list[Scorer], default_id: str | None) -> TestCase:
        if not isinstance(item, LocatedMap):
            raise HeelerError(f"{self._path}: {wrong('a case, with id and asserts', item)}")
        if pyagenthound.is_case(item):
            return self._pyagenthound_case(item, shared)
        self._refuse_unknown(item, [*_CASE_KEYS, "judge"])
        if "id" not in item and default_id is None:
            raise self._error(item, None, "the case needs an id")
        scorers = [*self._checks(item, "asserts"), *self._judge(item), *shared]
        turns = [self._turn(turn, item) for turn in self._list(item, "turns")]
        if not scorers and not any(turn.scorers for turn in turns):
            raise self._error(item, "asserts", "the case has no asserts, so it would check nothing")
        given = {_RENAMED.get(key, key): value for key, value in item.items() if key != "judge"}
        if turns:
            given["turns"] = turns
        try:
            return TestCase(**{"name": default_id, **given, "scorers": scorers})
        except BadArgumentError as error:
            key = "id" if error.argument == "name" else error.argument
            raise self._error(item, key, f"{key}:{str(error).split(':', 2)[2]}") from None

    def _judge(self, case: LocatedMap) -> list[Scorer]:
        if (block := case.get("judge")) is None:
            return []
        if not isinstance(block, LocatedMap):
            raise self._error(case, "judge", f"judge: {wrong('a mapping with a rubric', block)}")
        return [self._scorer(block, "judge", agenteval.Judge, kind_key=None)]

    def _pyagenthound_case(self, item: LocatedMap, shared: list[Scorer]) -> TestCase:
        self._refuse_unknown(item, pyagenthound.CASE_KEYS)
        for key in ("name", "trace_id"):
            if not isinstance(item.get(key), str) or not item[key].strip():
                raise self._error(item, key, f"the case needs a {key}, as text")
        scorers = [self._assertion(one, item) for one in self._list(item, "assertions")]
        if not scorers and not shared:
            raise self._error(item, "assertions", "with no assertions, it would check nothing")
        return TestCase(item["name"], [*scorers, *shared], trace_id=item["trace_id"])

    def _assertion(self, item: Any, case: LocatedMap) -> Scorer:
        if not isinstance(item, LocatedMap) or not isinstance(kind := item.get("type"), str):
            raise self._error(case, "assertions", "each assertion needs a type")
        if kind not in pyagenthound.TYPES:
            raise self._error(item, "type", unknown("type", kind, pyagenthound.TYPES))
        return self._scorer(item, kind, pyagenthound.TYPES[kind], kind_key="type")

    def _turn(self, item: Any, case: LocatedMap) -> Turn:
        """A turn is a message, or a mapping with its ``input`` and ``asserts``."""
        given, scorers = item, []
        if isinstance(item, LocatedMap):
            scorers = self._checks(item, "asserts")
            given = {key: value for key, value in item.items() if key != "asserts"}
            if "input" in item or "user_message" not in item:
                self._refuse_unknown(item, ["input", "user_message", "asserts"])
                given = item.get("input") if "user_message" not in item else None
            elif typo := next((key for key in given if key in _NOT_INPUTS), None):
                raise self._error(item, typo, unknown("key", typo, ["asserts"]))
        try:
            return Turn(given, scorers)
        except BadArgumentError as error:
            holder = item if isinstance(item, LocatedMap) else case
            raise self._error(holder, "turns", f"turns:{str(error).split(':', 2)[2]}") from None

    def _checks(self, holder: LocatedMap, key: str) -> list[Scorer]:
        return [self._check(item, holder, key) for item in self._list(holder, key)]

    def _check(self, item: Any, holder: LocatedMap, key: str) -> Scorer:
        if not isinstance(item, LocatedMap):
            raise self._error(holder, key, f"{key}: {wrong('a check, such as {kind: ...}', item)}")
        if not isinstance(kind := item.get("kind"), str):
            raise self._error(item, "kind", "the check needs a kind")
        try:
            factory = self._catalogue.factory(kind)
        except HeelerError as error:
            raise self._error(item, "kind", str(error)) from None
        return self._scorer(item, kind, factory)

    def _scorer(
        self, item: LocatedMap, kind: str, factory: Factory, kind_key: str | None = "kind"
    ) -> Scorer:
        self._check_keys(item, kind, factory, [kind_key] if kind_key else [])
        arguments = {name: value for name, value in item.items() if name != kind_key}
        if "scorers" in item:
            arguments["scorers"] = self._checks(item, "scorers")
        if "scorer" in item:
            arguments["scorer"] = self._check(item["scorer"], item, "scorer")
        try:
            return _build(factory, arguments)
        except BadArgumentError as error:
            raise self._error(
                item, error.argument, f"{kind}: {str(error).split(': ', 1)[-1]}"
            ) from None
        except Exception as error:
            raise self._error(item, None, f"{kind}: {describe(error)}") from error

    def _check_keys(self, item: LocatedMap, kind: str, factory: Factory, also: list[str]) -> None:
        parameters = inspect.signature(factory).parameters.values()
        named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        if not any(p.kind is p.VAR_KEYWORD for p in parameters):
            self._refuse_unknown(item, {*also, *_FLAGS, *(p.name for p in named)}, f"{kind}: ")
        if absent := [p.name for p in named if p.default is p.empty and p.name not in item]:
            raise self._error(item, None, f"{kind}: it needs {' and '.join(absent)}")

    def _list(self, holder: LocatedMap, key: str) -> list[Any]:
        value = holder.get(key)
        if value is not None and not isinstance(value, list):
            raise self._error(holder, key, f"{key}: {wrong('a list', value)}")
        return value or []

    def _refuse_unknown(self, item: LocatedMap, valid: Collection[str], prefix: str = "") -> None:
        for key in item:
            if key not in valid:
                raise self._error(item, key, prefix + unknown("key", key, valid))

    def _error(self, item: LocatedMap, key: str | None, problem: str) -> HeelerError:
        return HeelerError(f"{self._path}:{item.lines.get(key, item.line)}: {problem}")


def _build(factory: Factory, arguments: dict[str, Any]) -> Scorer:
    """Build a scorer, even one whose own ``__init__`` knows nothing of the two flags."""
    flags: dict[str, Any] = {}
    if isinstance(factory, type):
        accepted = inspect.signature(factory).parameters
        flags = {f: arguments.pop(f) for f in _FLAGS if f in arguments and f not in accepted}
    scorer = factory(**arguments)
    if not isinstance(scorer, Scorer):
        raise TypeError(f"its plugin gave {type(scorer).__name__}, not a Scorer")
    for flag, value in flags.items():
        if not isinstance(value, bool):
            raise BadArgumentError(f"{scorer.kind}: {flag}: {wrong('true or false', value)}", flag)
        setattr(scorer, flag, value)
    return scorer


# FORMER MODULE inline: Checks from a suite's ``asserts`` that are in memory, and whose author is not trusted.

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
