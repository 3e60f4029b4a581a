"""Reading suites: files of any kind, and folders of them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from heeler._errors import HeelerError
from heeler._reading.paths import StrPath
from heeler._scorers.base import Scorer
from heeler_toolkit._config import read_config
from heeler_toolkit._suites.case import EvalRun, TestCase, case_of
from heeler_toolkit._suites.catalogue import Catalogue
from heeler_toolkit._suites.finding import every_case_files, suite_files


def load_suite(*paths: StrPath, plugins: Sequence[str] = ()) -> list[TestCase | EvalRun]:
    """Read the cases in YAML, JSON or Python files, or in folders of them.

    With no path, read the suite that ``[tool.heeler]`` names, or else ``evals/``. ``plugins`` are
    modules with custom scorers, beside those in ``[tool.heeler]``.
    """
    # Imported here to keep PyYAML out of `import heeler`.
    from heeler_toolkit._suites.data_suite import DataSuite
    from heeler_toolkit._suites.python_suite import python_cases

    catalogue = project_catalogue(plugins)
    suite: list[TestCase | EvalRun] = []
    origins: dict[str, Path] = {}
    for path in suite_files(paths):
        shared = [
            check
            for file in every_case_files(path)
            for check in DataSuite(file, catalogue).checks_for_every_case()
        ]
        if path.suffix == ".py":
            items = [_with_checks(item, shared) for item in python_cases(path)]
        else:
            items = list(DataSuite(path, catalogue).cases(shared))
        for item in items:
            _claim_name(item, path, origins)
            suite.append(_anchored(item, path.parent))
    return suite


def build_checks(asserts: list[dict[str, Any]]) -> list[Scorer]:
    """Make the checks of a suite's ``asserts``, already decoded, from a source that is not trusted.

    Only built-in kinds are allowed, and no judge, so none runs code, reads a file or calls a model.
    """
    from heeler_toolkit._suites.inline import InlineAsserts

    return InlineAsserts().checks(asserts)


def project_catalogue(plugins: Sequence[str]) -> Catalogue:
    """Return every kind that a suite of this project may use."""
    from heeler_toolkit._suites.borrowed.agenteval import KINDS
    from heeler_toolkit._suites.python_suite import import_users

    if isinstance(plugins, str):
        raise HeelerError("plugins must be a list of modules, not one string")
    config = read_config()
    modules = [import_users(name, config.root) for name in config.plugins]
    modules += [import_users(name, Path.cwd()) for name in plugins if name not in config.plugins]
    return Catalogue(modules, KINDS)


def _with_checks(item: TestCase | EvalRun, shared: list[Scorer]) -> TestCase | EvalRun:
    if not shared:
        return item
    case = replace(case_of(item), scorers=[*case_of(item).scorers, *shared])
    return EvalRun(case, item.trace) if isinstance(item, EvalRun) else case


def _anchored(item: TestCase | EvalRun, folder: Path) -> TestCase | EvalRun:
    """A case's ``traces`` and ``mapping`` are relative to its file."""
    if isinstance(item, EvalRun):
        return item
    if item.mapping is not None:
        item = replace(item, mapping=folder / Path(item.mapping).expanduser())
    if not isinstance(item.traces, list):
        return item
    return replace(item, traces=[folder / Path(path).expanduser() for path in item.traces])


def _claim_name(item: TestCase | EvalRun, path: Path, origins: dict[str, Path]) -> None:
    name = case_of(item).name
    repeated_run = isinstance(item, EvalRun) and origins.get(name) == path
    if name in origins and not repeated_run:
        other = "" if origins[name] == path else f" (the other is in {origins[name]})"
        raise HeelerError(f"{path}: two cases are named {name!r}{other}")
    origins[name] = path
