"""``@pytest.mark.heeler_cassette``: running a test inside its cassette.

The cassette is open from the test's first function-scoped fixture until the last is torn down. A
fixture of a wider scope is set up for whichever test comes first, so its calls would make that
test's cassette depend on the order of the tests. It has a cassette of its own instead.

A miss takes the place of the test's report, so that no ``except``, ``xfail`` or skip can hide it.
"""

import os
import re
import shlex
from collections.abc import Generator
from contextlib import ExitStack, suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import pytest

from heeler import HeelerError, ProcessCassette, dummy_keys
from heeler_pytest._importing import FOLDER, MARKER
from heeler_pytest._reporting import add_section

_OPTIONS = ("live_tools", "match", "ignore")
_ARGUMENTS = ("path", "mode", *_OPTIONS)
_LONGEST_NAME = 100


class _DidNotPassError(Exception):
    """Is raised in a cassette's block, so that a recording is not written."""


class Cassettes:
    """The hooks, which are registered only if some test has the marker."""

    def __init__(self) -> None:
        self._test: _MarkedTest | None = None
        """The running test, if it has the marker."""

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """This runs after the skip markers have been read, and before any fixture."""
        if marker := item.get_closest_marker(MARKER):
            self._test = _MarkedTest(item, marker)
            self._test.prepare()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(
        self, fixturedef: "pytest.FixtureDef[Any]", request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        if (test := self._test) is None:
            return (yield)
        if request.scope == "function":
            test.open_cassette()
            return (yield)
        path = _fixtures_path(fixturedef, request)
        teardown = ExitStack()

        def begin_teardown() -> None:
            teardown.enter_context(test.shared_cassette(path.with_suffix(".teardown.json")))

        # Finalizers run last first, so these two go around the fixture's own.
        request.addfinalizer(teardown.close)
        setup = test.shared_cassette(path)
        try:
            with setup:
                return (yield)
        finally:
            request.addfinalizer(begin_teardown)
            test.note_problem(setup.problem)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        if self._test:
            self._test.open_cassette()
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # outermost, to have the last word after xfail
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self._test:
            self._test.finish_report(report, call.excinfo.value if call.excinfo else None)
            if report.when == "teardown":
                self._test.withdraw_keys()
                self._test = None
        return report


class _MarkedTest:
    """One run of a test that has the marker."""

    def __init__(self, item: pytest.Item, marker: pytest.Mark) -> None:
        self._item = item
        self._marker = marker
        self._mode = _mode_of(item, marker)
        self._cassette: ProcessCassette | None = None
        self._keys = ExitStack()
        self._is_open = False
        self._has_passed = False
        self._problem: HeelerError | None = None
        self._was_problem_shown = False

    def prepare(self) -> None:
        """Read the cassette, and supply the keys that fixtures need in order to make clients."""
        try:
            path = _tests_path(self._item, _path_given_to(self._marker))
            self._cassette = self._new_cassette(path, is_optional=False)
        except HeelerError as error:
            self.note_problem(error)
            raise
        if self._mode == "replay":
            self._keys.enter_context(dummy_keys([path]))

    def withdraw_keys(self) -> None:
        self._keys.close()

    def shared_cassette(self, path: Path) -> ProcessCassette:
        return self._new_cassette(path, is_optional=True)

    def _new_cassette(self, path: Path, *, is_optional: bool) -> ProcessCassette:
        given = self._marker.kwargs
        return ProcessCassette(
            path,
            self._mode,
            how_to_record=_command_to_record(self._item),
            is_optional=is_optional,
            **{name: given[name] for name in _OPTIONS if name in given},
        )

    def open_cassette(self) -> None:
        if self._cassette and not self._is_open:
            self._is_open = True
            self._cassette.__enter__()
            self._item.addfinalizer(partial(self._close, self._cassette))

    def _close(self, cassette: ProcessCassette) -> None:
        error = None if self._has_passed else _DidNotPassError()
        try:
            cassette.__exit__(error and type(error), error, None)
        except HeelerError as problem:
            if not self._was_problem_shown:
                self.note_problem(problem)
                raise

    def note_problem(self, problem: HeelerError | None) -> None:
        self._problem = self._problem or problem

    def finish_report(self, report: pytest.TestReport, error: BaseException | None) -> None:
        """Fail a phase in which there was a miss, and note whether a recording is to be kept."""
        self.note_problem(self._cassette.problem if self._cassette else None)
        if self._problem and not self._was_problem_shown:
            self._was_problem_shown = True
            report.outcome = "failed"
            report.longrepr = str(self._problem)
            with suppress(AttributeError):
                del report.wasxfail
        elif isinstance(error, HeelerError) and str(error) == str(self._problem):
            report.outcome = "passed"  # a fixture's teardown was refused for the same miss
            report.longrepr = None
        elif report.when == "call":
            self._has_passed = report.passed or hasattr(report, "wasxfail")
            if report.failed and self._mode == "record":
                add_section(report, "heeler: cassette", "The test failed, so it was not recorded.")


def holds_one_run(item: pytest.Item) -> bool:
    """Say whether a test records or replays its model, so that to repeat it would prove nothing."""
    marker = item.get_closest_marker(MARKER)
    return marker is not None and _mode_of(item, marker) != "live-model"


def _mode_of(item: pytest.Item, marker: pytest.Mark) -> Any:
    return item.config.getoption("heeler_mode") or marker.kwargs.get("mode", "replay")


def _path_given_to(marker: pytest.Mark) -> "str | os.PathLike[str] | None":
    """Return the marker's path, if it has one. Raise if any of its arguments is unclear."""
    for name in marker.kwargs:
        if name not in _ARGUMENTS:
            takes = ", ".join(_ARGUMENTS)
            raise HeelerError(f"@pytest.mark.{MARKER}: unknown argument {name!r}; it takes {takes}")
    if len(marker.args) + ("path" in marker.kwargs) > 1:
        raise HeelerError(f"@pytest.mark.{MARKER}: give one path, and other arguments by name")
    path = marker.args[0] if marker.args else marker.kwargs.get("path")
    if not isinstance(path, str | os.PathLike | None) or path == "":
        raise HeelerError(f"@pytest.mark.{MARKER}: expected a file's path, but got {path!r}")
    return path


# Where cassettes are


def _tests_path(item: pytest.Item, given: "str | os.PathLike[str] | None") -> Path:
    if given is not None:
        return item.path.parent / given
    return item.path.parent / FOLDER / item.path.stem / _file_name(_names_in_file(item))


def _fixtures_path(fixturedef: "pytest.FixtureDef[Any]", request: pytest.FixtureRequest) -> Path:
    """Put a fixture's cassette beside the module that it serves, or else beside its definition."""
    name = f"fixture-{fixturedef.argname}"
    if hasattr(request, "param"):
        name += f"[{request.param_index}]"  # type: ignore[attr-defined]
    if request.scope in ("class", "module"):
        module: Path = request.node.path
        return (
            module.parent / FOLDER / module.stem / _file_name([*_names_in_file(request.node), name])
        )
    home: Path = request.config.rootpath / fixturedef.baseid.partition("::")[0]
    if home.suffix == ".py":
        return home.parent / FOLDER / home.stem / _file_name([name])
    return home / FOLDER / "conftest" / _file_name([name])


def _names_in_file(node: pytest.Item | pytest.Collector) -> list[str]:
    """Return the names of a test's classes, and its own. Its id will not do: xdist adds to that."""
    outside = pytest.File | pytest.Directory | pytest.Session
    return [each.name for each in node.listchain() if not isinstance(each, outside)]


def _file_name(names: list[str]) -> str:
    """Return a name that every file system takes, and that no other test's can be confused with.

    A hash is added if the name had to be changed, or if another could differ only in letter case.
    """
    whole = ".".join(names)
    safe = re.sub(r"[^\w.\[\]-]+", "-", whole, flags=re.ASCII)[:_LONGEST_NAME]
    if safe != whole or names[-1] != names[-1].lower():
        safe += "-" + sha256(whole.encode(errors="backslashreplace")).hexdigest()[:8]
    return f"{safe}.json"


def _command_to_record(item: pytest.Item) -> str:
    module = Path(os.path.relpath(item.path, item.config.invocation_params.dir)).as_posix()
    return shlex.join(
        ["pytest", "::".join([module, *_names_in_file(item)]), "--heeler-mode=record"]
    )
