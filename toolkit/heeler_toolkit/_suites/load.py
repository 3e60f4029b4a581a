"""Finding suite files and reading them.

A file that the user names is taken for a suite. In a folder, suites may lie beside recorded traces,
mappings, reports and helper modules, so each file is looked at first, and none is run to find out.
"""

import ast
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from heeler._errors import HeelerError
from heeler._reading.detection import detect, is_heelers_cassette
from heeler._reading.paths import StrPath, expand
from heeler._reading.sources import File, Sample
from heeler._scorers.base import Scorer
from heeler_toolkit._config import read_config
from heeler_toolkit._suites.case import EvalRun, TestCase, case_of, cassette_of
from heeler_toolkit._suites.catalogue import Catalogue
from heeler_toolkit._suites.formats import borrowed_kinds, suite_formats

_EVERY_CASE = ("_every_case.yaml", "_every_case.yml", "_every_case.json")
_NOT_SUITES = ("pass_k", "definitions")  # keys of a report, and of a JSON Schema
_PYAGENTHOUND_KEYS = {"name", "trace_id", "assertions"}  # a case of this tool looks like a trace
_PROJECT_MARKS = ("pyproject.toml", ".git")


def load_suite(*paths: StrPath, plugins: Sequence[str] = ()) -> list[TestCase | EvalRun]:
    """Read the cases in YAML, JSON or Python files, or in folders of them.

    With no path, read the suite that ``[tool.heeler]`` names, or else ``evals/``. ``plugins`` are
    modules with custom scorers, beside those in ``[tool.heeler]``.
    """
    # Imported here, so that checking cases written in Python does not load PyYAML.
    from heeler_toolkit._suites.data_suite import DataSuite
    from heeler_toolkit._suites.python_suite import python_cases

    catalogue = project_catalogue(plugins)
    suite: list[TestCase | EvalRun] = []
    origins: dict[str, Path] = {}
    for path in suite_files(paths):
        shared = [
            check
            for file in _every_case_files(path)
            for check in DataSuite(file, catalogue).checks_for_every_case()
        ]
        if path.suffix == ".py":
            items = [_with_checks(item, shared) for item in python_cases(path)]
        else:
            items = list(DataSuite(path, catalogue).cases(shared))
        for item in items:
            _claim_name(item, path, origins)
            suite.append(_with_paths_from(item, path.parent))
    return suite


def build_checks(asserts: list[dict[str, Any]]) -> list[Scorer]:
    """Make the checks of a suite's ``asserts``, already decoded, from a source that is not trusted.

    Only built-in kinds are allowed, and no judge, so none runs code, reads a file or calls a model.
    """
    from heeler_toolkit._suites.data_suite import InlineAsserts

    return InlineAsserts().checks(asserts)


def project_catalogue(plugins: Sequence[str]) -> Catalogue:
    """Return every kind that a suite of this project may use."""
    from heeler_toolkit._suites.python_suite import import_user_module

    if isinstance(plugins, str):
        raise HeelerError("plugins must be a list of modules, not one string")
    config = read_config()
    modules = [import_user_module(name, config.root) for name in config.plugins]
    further = [name for name in plugins if name not in config.plugins]
    modules += [import_user_module(name, Path.cwd()) for name in further]
    return Catalogue(modules, borrowed_kinds())


def suite_files(paths: Sequence[StrPath]) -> list[Path]:
    """List each suite file once. With no paths, list those of the project's default suite."""
    found: dict[Path, Path] = {}
    for given in paths or read_config().suite or [_default_folder()]:
        files = [path for path, named in expand([given]) if named or _is_suite(path)]
        files = [listed for path in files for listed in _files_meant_by(path)]
        found |= {path.resolve(): path for path in files if path.name not in _EVERY_CASE}
        if not files:
            raise HeelerError(f"{given}: no suite is there (.yaml, .json, or .py with evals())")
    if not found:
        raise HeelerError(f"{files[0]}: it only adds checks to other files' cases")
    return list(found.values())


def _every_case_files(path: Path) -> list[Path]:
    """Return the ``_every_case`` files above a suite, from the project's root down."""
    files = []
    for folder in path.resolve().parents:
        files += [folder / name for name in _EVERY_CASE if (folder / name).is_file()]
        if any((folder / mark).exists() for mark in _PROJECT_MARKS):
            break
    return files[::-1]


def _files_meant_by(path: Path) -> list[Path]:
    """Return the files that a path lists, if it is another tool's manifest, or else the path."""
    for other in suite_formats():
        if listed := other.files_listed_by(path):
            return listed
    return [path]


def _default_folder() -> Path:
    if not Path("evals").exists():
        raise HeelerError("no suite is named and there is no evals/ folder; try `heeler init`")
    return Path("evals")


def _is_suite(path: Path) -> bool:
    """Say whether a file in a folder is a suite, and no helper, trace, cassette or the like."""
    match path.suffix.lower():
        case ".py":
            return _defines_evals(path)
        case ".json":
            sample = Sample(File(path))
            if is_heelers_cassette(sample):
                return False
            keys = {key for value in sample.values if isinstance(value, dict) for key in value}
            has_checks = "asserts" in keys or keys == _PYAGENTHOUND_KEYS
            return has_checks or (keys.isdisjoint(_NOT_SUITES) and detect(sample) is None)
        case suffix:
            return suffix in (".yaml", ".yml") and path.stem.rpartition(".")[2] != "map"


def _defines_evals(path: Path) -> bool:
    """Say whether a Python file defines ``evals``, without running it.

    A file that cannot be parsed counts as a suite, so that loading it reports the error.
    """
    try:
        nodes: list[ast.AST] = [ast.parse(path.read_bytes())]
    except (OSError, SyntaxError, ValueError):
        return True
    while nodes:
        match node := nodes.pop():
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                if name == "evals":
                    return True
            case ast.Name("evals", ast.Store()) | ast.alias("evals", None) | ast.alias(_, "evals"):
                return True
            case ast.Import():  # `import evals` names the usual folder, not a function
                pass
            case _:
                nodes.extend(ast.iter_child_nodes(node))
    return False


def _with_checks(item: TestCase | EvalRun, shared: list[Scorer]) -> TestCase | EvalRun:
    if not shared:
        return item
    case = replace(case_of(item), scorers=[*case_of(item).scorers, *shared])
    return EvalRun(case, item.trace) if isinstance(item, EvalRun) else case


def _with_paths_from(item: TestCase | EvalRun, folder: Path) -> TestCase | EvalRun:
    """A case's ``traces``, ``mapping`` and ``cassette`` are relative to its file."""
    if isinstance(item, EvalRun):
        return item
    if item.mapping is not None:
        item = replace(item, mapping=folder / Path(item.mapping).expanduser())
    if (cassette := cassette_of(item)) and cassette.path is not None:
        path = folder / Path(cassette.path).expanduser()
        item = replace(item, cassette=replace(cassette, path=path))
    if not isinstance(item.traces, list):
        return item
    return replace(item, traces=[folder / Path(path).expanduser() for path in item.traces])


def _claim_name(item: TestCase | EvalRun, path: Path, origins: dict[str, Path]) -> None:
    """Record which file a case's name is from, and raise if another case has that name.

    EvalRuns in one file may share a name, since they are runs of one case.
    """
    name = case_of(item).name
    repeated_run = isinstance(item, EvalRun) and origins.get(name) == path
    if name in origins and not repeated_run:
        other = "" if origins[name] == path else f" (the other is in {origins[name]})"
        raise HeelerError(f"{path}: two cases are named {name!r}{other}")
    origins[name] = path
