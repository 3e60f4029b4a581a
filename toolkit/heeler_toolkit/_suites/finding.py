"""Which files are suites."""

import ast
from collections.abc import Sequence
from pathlib import Path

from heeler._errors import HeelerError
from heeler._reading.detection import detect
from heeler._reading.paths import StrPath, expand
from heeler._reading.sample import Sample
from heeler._reading.sources import File
from heeler_toolkit._config import read_config

_EVERY_CASE = ("_every_case.yaml", "_every_case.yml", "_every_case.json")
_NOT_SUITES = ("pass_k", "definitions")  # keys of a report, and of a JSON Schema
_PROJECT_MARKS = ("pyproject.toml", ".git")


def suite_files(paths: Sequence[StrPath]) -> list[Path]:
    """List each suite file once. With no paths, list those of the project's default suite."""
    from heeler_toolkit._suites.borrowed.manifest import (
        listed_by,  # keeps PyYAML out of `import heeler`
    )

    found: dict[Path, Path] = {}
    for given in paths or read_config().suite or [_default_folder()]:
        files = [path for path, named in expand([given]) if named or _is_suite(path)]
        files = [listed for path in files for listed in listed_by(path) or [path]]
        found |= {path.resolve(): path for path in files if path.name not in _EVERY_CASE}
        if not files:
            raise HeelerError(f"{given}: no suite is there (.yaml, .json, or .py with evals())")
    if not found:
        raise HeelerError(f"{files[0]}: it only adds checks to other files' cases")
    return list(found.values())


def every_case_files(path: Path) -> list[Path]:
    """Return the shared checks above a file, up to the project's root, however it was named."""
    files = []
    for folder in path.resolve().parents:
        files += [folder / name for name in _EVERY_CASE if (folder / name).is_file()]
        if any((folder / mark).exists() for mark in _PROJECT_MARKS):
            break
    return files[::-1]


def _default_folder() -> Path:
    if not Path("evals").exists():
        raise HeelerError("no suite is named and there is no evals/ folder; try `heeler init`")
    return Path("evals")


def _is_suite(path: Path) -> bool:
    """In a folder, pass over helper modules, recorded traces, mappings, schemas and reports."""
    match path.suffix.lower():
        case ".py":
            return _defines_evals(path)
        case ".json":
            sample = Sample(File(path))
            keys = {key for value in sample.values if isinstance(value, dict) for key in value}
            has_checks = "asserts" in keys or keys == {"name", "trace_id", "assertions"}
            return has_checks or (keys.isdisjoint(_NOT_SUITES) and detect(sample) is None)
        case suffix:
            return suffix in (".yaml", ".yml") and path.stem.rpartition(".")[2] != "map"


def _defines_evals(path: Path) -> bool:
    """Tell a suite from a helper without running either. If in doubt, loading it will say."""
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
