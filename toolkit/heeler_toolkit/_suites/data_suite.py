"""Cases and checks from YAML and JSON.

Nothing in such a file can name code to import. A key that is not known is an error with its line,
since a misspelt ``asserts`` would otherwise check nothing.
"""

import inspect
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from heeler._errors import BadArgumentError, HeelerError, describe, unknown
from heeler._scorers.base import Scorer, kind_of
from heeler._scorers.parameters import wrong
from heeler_toolkit._suites.case import TestCase, Turn
from heeler_toolkit._suites.catalogue import Catalogue, Factory, is_scorer_class
from heeler_toolkit._suites.formats import Kinds, borrowed_kinds, case_checks, suite_formats
from heeler_toolkit._suites.stand_ins import BadKeyError, Mock, a_cassette, a_mock, built
from heeler_toolkit._suites.user import User
from heeler_toolkit._suites.yaml_files import YamlMap, plain, read_yaml

# The keys of a case that have another name in TestCase.
_RENAMED = {"id": "name", "asserts": "scorers"}
_CASE_KEYS = [
    *_RENAMED,
    *(name for name in inspect.signature(TestCase).parameters if name not in _RENAMED.values()),
]
# Likely slips for `asserts` in a turn. They would be passed to the agent, and check nothing.
_MISSPELT_ASSERTS = ("assert", "assertions", "checks", "scorers", "expect")
_FLAGS = ("optional", "critical")
_CALLS_A_MODEL = "llm_judge"


class DataSuite:
    """One file: a case, a list of cases, or ``cases`` with ``asserts`` for all of them."""

    def __init__(self, path: Path, catalogue: Catalogue) -> None:
        self._path = path
        self._catalogue = catalogue
        self._documents = [document for document in read_yaml(path) if document is not None]

    def cases(self, inherited: list[Scorer]) -> list[TestCase]:
        """Return the cases, each with the ``inherited`` checks after its own."""
        cases = []
        for document in self._documents:
            shared = inherited
            items = document if isinstance(document, list) else [document]
            if isinstance(document, YamlMap) and "cases" in document:
                document.check_keys(["cases", "asserts"])
                shared = [*inherited, *_checks(document, "asserts", self._catalogue)]
                items = _list(document, "cases")
            is_only_case = len(items) == 1 and len(self._documents) == 1
            default_id = self._path.stem if is_only_case else None
            cases += [self._case(item, shared, default_id) for item in items]
        if not cases:
            raise HeelerError(f"{self._path}: the suite has no cases")
        return cases

    def checks_for_every_case(self) -> list[Scorer]:
        """Read a file that has ``asserts`` and nothing else."""
        match self._documents:
            case [YamlMap() as document]:
                document.check_keys(["asserts"])
                return _checks(document, "asserts", self._catalogue)
        raise HeelerError(f"{self._path}: expected one mapping, with the key asserts")

    def _case(self, item: Any, shared: list[Scorer], default_id: str | None) -> TestCase:
        if not isinstance(item, YamlMap):
            raise HeelerError(f"{self._path}: {wrong('a case, with id and asserts', item)}")
        for other in suite_formats():
            if case := other.read_case(item, shared, self._other_tools_check):
                return case
        item.check_keys([*_CASE_KEYS, *case_checks()])
        if "id" not in item and default_id is None:
            raise item.error(None, "the case needs an id")
        scorers = [*_checks(item, "asserts", self._catalogue), *self._case_checks(item), *shared]
        turns = [self._turn(turn, item) for turn in _list(item, "turns")]
        if not scorers and not any(turn.scorers for turn in turns):
            raise item.error("asserts", "the case has no asserts, so it would check nothing")
        given = {_RENAMED.get(key, key): item[key] for key in _CASE_KEYS if key in item}
        if turns:
            given["turns"] = turns
        given["mocks"] = [_part(item, "mocks", _mock, mock) for mock in _list(item, "mocks")]
        for key, build in (("cassette", a_cassette), ("user", _user)):
            if key in item:
                given[key] = _part(item, key, build, item[key])
        try:
            return TestCase(**{"name": default_id, **given, "scorers": scorers})
        except BadArgumentError as error:
            key = "id" if error.argument == "name" else str(error.argument)
            raise _as_error_of(key, error, item) from None

    def _case_checks(self, case: YamlMap) -> list[Scorer]:
        """Build the checks that have a key of their own in a case, such as ``judge``."""
        scorers = []
        for key, factory in case_checks().items():
            block = case.get(key)
            if isinstance(block, YamlMap):
                scorers.append(_scorer(block, None, key, factory, self._catalogue))
            elif block is not None:
                expected = f"a mapping with a {' and a '.join(_required_keys(factory))}"
                raise case.error(key, f"{key}: {wrong(expected, block)}")
        return scorers

    def _other_tools_check(self, item: YamlMap, key: str, kinds: Kinds) -> Scorer:
        kind = item[key]
        if kind not in kinds:
            raise item.error(key, unknown(key, kind, kinds))
        return _scorer(item, key, kind, kinds[kind], self._catalogue)

    def _turn(self, item: Any, case: YamlMap) -> Turn:
        """A turn is a message, or a mapping with its ``input`` and ``asserts``."""
        try:
            if isinstance(item, YamlMap):
                scorers = _checks(item, "asserts", self._catalogue)
                return Turn(_input_of_turn(item), scorers)
            return Turn(item, [])
        except BadArgumentError as error:
            holder = item if isinstance(item, YamlMap) else case
            raise _as_error_of("turns", error, holder) from None


class InlineAsserts:
    """Builds ``asserts`` that are in memory, and whose author is not trusted.

    With no file and no lines, an error gives a path, such as ``asserts[1].scorers[0]``.
    """

    def __init__(self) -> None:
        self._catalogue = _BuiltIn()

    def checks(self, asserts: Any) -> list[Scorer]:
        try:
            return _checks(_with_paths({"asserts": asserts}, ""), "asserts", self._catalogue)
        except RecursionError:
            raise HeelerError("asserts: they are nested too deeply") from None


class _BuiltIn(Catalogue):
    """The scorers that need nothing but the trace, for a suite whose author is not trusted."""

    def __init__(self) -> None:
        heeler = import_module("heeler")
        exported = {kind_of(name): getattr(heeler, name) for name in heeler.__all__}
        self._factories: dict[str, Factory] = {
            kind: value for kind, value in exported.items() if is_scorer_class(value)
        }
        self._factories.update(borrowed_kinds())
        del self._factories[_CALLS_A_MODEL]

    def kinds(self) -> list[str]:
        return sorted(self._factories)

    def factory(self, kind: str) -> Factory:
        if kind == _CALLS_A_MODEL:
            raise HeelerError(f"{kind} calls a model, so only a suite on disk may use it")
        if kind not in self._factories:
            raise HeelerError(unknown("built-in kind", kind, self.kinds()))
        return self._factories[kind]


def _with_paths(value: Any, path: str) -> Any:
    """Copy a value, making of each mapping in it a YamlMap whose place is its path."""
    if isinstance(value, list):
        return [_with_paths(item, f"{path}[{index}]") for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    items = {key: _with_paths(item, f"{path}.{key}") for key, item in value.items()}
    return YamlMap(items, path.removeprefix("."), {})


def _input_of_turn(turn: YamlMap) -> Any:
    """A turn has its input under ``input``, or else its own keys are the input."""
    if "input" in turn or "user_message" not in turn:
        turn.check_keys(["input", "user_message", "asserts"])
        if "user_message" in turn:
            return None  # it has both keys, and Turn will refuse this
        return turn.get("input")
    for key in turn:
        if key in _MISSPELT_ASSERTS:
            raise turn.error(key, unknown("key", key, ["asserts"]))
    return {key: value for key, value in turn.items() if key != "asserts"}


def _part(case: YamlMap, key: str, build: Callable[[Any], Any], value: Any) -> Any:
    """Build what a case has under ``key``, with any error on the line that is at fault."""
    try:
        return build(value)
    except ValueError as error:
        if isinstance(error, BadKeyError) and isinstance(error.mapping, YamlMap):
            raise error.mapping.error(error.key, f"{key}: {error}") from None
        raise case.error(key, f"{key}: {error}") from None


def _mock(item: Any) -> Mock:
    if isinstance(item, YamlMap) and "returns" in item:
        item["returns"] = plain(item["returns"])
    return a_mock(item)


def _user(item: Any) -> User:
    """Keep the commas of an unquoted goal in braces, after each of which YAML starts a new key."""
    if isinstance(item, YamlMap) and isinstance(item.get("goal"), str):
        keys = list(item)
        for key in keys[keys.index("goal") + 1 :]:
            if item[key] is not None or key.startswith(tuple(inspect.signature(User).parameters)):
                break
            item["goal"] += f", {key}"
            del item[key]
    return built(User, item)


def _as_error_of(key: str, error: BadArgumentError, holder: YamlMap) -> HeelerError:
    """Restate an error in a Python argument as an error in the suite's ``key``, with its line."""
    return holder.error(key, f"{key}: {error.problem.removeprefix(f'{error.argument}: ')}")


def _checks(holder: YamlMap, key: str, catalogue: Catalogue) -> list[Scorer]:
    return [_check(item, holder, key, catalogue) for item in _list(holder, key)]


def _check(item: Any, holder: YamlMap, key: str, catalogue: Catalogue) -> Scorer:
    if not isinstance(item, YamlMap):
        raise holder.error(key, f"{key}: {wrong('a check, such as {kind: ...}', item)}")
    kind = item.get("kind")
    if not isinstance(kind, str):
        raise item.error("kind", "the check needs a kind")
    try:
        factory = catalogue.factory(kind)
    except HeelerError as error:
        raise item.error("kind", str(error)) from None
    return _scorer(item, "kind", kind, factory, catalogue)


def _scorer(
    item: YamlMap, kind_key: str | None, kind: str, factory: Factory, catalogue: Catalogue
) -> Scorer:
    """Build a scorer from the keys of a mapping, other than the one that names its kind."""
    _check_keys(item, kind_key, kind, factory)
    arguments = {name: value for name, value in item.items() if name != kind_key}
    if "scorers" in item:
        arguments["scorers"] = _checks(item, "scorers", catalogue)
    if "scorer" in item:
        arguments["scorer"] = _check(item["scorer"], item, "scorer", catalogue)
    try:
        return _build(factory, arguments)
    except BadArgumentError as error:
        raise item.error(error.argument, f"{kind}: {error.problem}") from None
    except HeelerError as error:
        raise item.error(None, f"{kind}: {error}") from None
    except Exception as error:
        raise item.error(None, f"{kind}: {describe(error)}") from error


def _check_keys(item: YamlMap, kind_key: str | None, kind: str, factory: Factory) -> None:
    parameters = inspect.signature(factory).parameters.values()
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        valid = {*_FLAGS, *(parameter.name for parameter in _keywords(factory))}
        if kind_key:
            valid.add(kind_key)
        for key in item:
            if key not in valid:
                raise item.error(key, f"{kind}: {unknown('key', key, valid)}")
    if absent := [key for key in _required_keys(factory) if key not in item]:
        raise item.error(None, f"{kind}: it needs {' and '.join(absent)}")


def _keywords(factory: Factory) -> list[inspect.Parameter]:
    parameters = inspect.signature(factory).parameters.values()
    return [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]


def _required_keys(factory: Factory) -> list[str]:
    return [keyword.name for keyword in _keywords(factory) if keyword.default is keyword.empty]


def _build(factory: Factory, arguments: dict[str, Any]) -> Scorer:
    """Build a scorer. If its ``__init__`` lacks ``optional`` or ``critical``, set them after."""
    flags: dict[str, Any] = {}
    if isinstance(factory, type):
        accepted = inspect.signature(factory).parameters
        for flag in _FLAGS:
            if flag in arguments and flag not in accepted:
                flags[flag] = arguments.pop(flag)
    scorer = factory(**arguments)
    if not isinstance(scorer, Scorer):
        raise TypeError(f"its plugin gave {type(scorer).__name__}, not a Scorer")
    for flag, value in flags.items():
        if not isinstance(value, bool):
            raise BadArgumentError(f"{scorer.kind}: {flag}: {wrong('true or false', value)}", flag)
        setattr(scorer, flag, value)
    return scorer


def _list(holder: YamlMap, key: str) -> list[Any]:
    value = holder.get(key)
    if value is not None and not isinstance(value, list):
        raise holder.error(key, f"{key}: {wrong('a list', value)}")
    return value or []
