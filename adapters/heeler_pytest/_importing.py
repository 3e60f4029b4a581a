"""Dummy keys while pytest imports test modules and ``conftest.py`` files.

Agents make their clients at import, and most clients will not start without a key. That is before
any marker can be seen, so the cassettes on disk say which keys are needed. Heeler itself is not
imported unless a cassette is found, or a module that has the marker.

The keys are withdrawn after each import. A module that has no marker and looks at a key itself,
as in ``skipif("OPENAI_API_KEY" not in os.environ)``, is shown the real environment.
"""

import re
from collections.abc import Generator, Iterable
from contextlib import AbstractContextManager, nullcontext
from glob import glob
from pathlib import Path

import pytest

FOLDER = "cassettes"
MARKER = "heeler_cassette"
"""The marker's name, which is also the first key of a cassette's file."""

_NEARBY = (f"{FOLDER}/*/*.json", f"*/{FOLDER}/*/*.json", f"*/*/{FOLDER}/*/*.json")
"""Where a conftest's cassettes are looked for. To walk the whole tree would slow every project."""
_QUOTED_PATH = re.compile(r"""["']([^"'\n]{1,200}\.json)["']""")


class KeysForImports:
    """A plugin that remembers the cassettes that it has found so far."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._cassettes: set[Path] = set()
        self._has_seen_marker = False

    def for_first_conftests(self) -> AbstractContextManager[None]:
        """Cover the conftests that pytest loads before it has even parsed its options."""
        config = self._config
        named = config.known_args_namespace.file_or_dir or config.getini("testpaths")
        paths = [config.invocation_params.dir / name.partition("::")[0] for name in named]
        folders = {path.parent if path.suffix == ".py" else path for path in paths}
        for folder in {config.rootpath, *folders}:
            self._add(_cassettes_near(folder))
        return self._keys()

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        with self._for_collecting(collector):
            return (yield)

    def _for_collecting(self, collector: pytest.Collector) -> AbstractContextManager[None]:
        path = collector.path
        if isinstance(collector, pytest.Directory) and (path / "conftest.py").exists():
            self._add(_cassettes_near(path))
            return self._keys()
        if isinstance(collector, pytest.Module):
            source = _start_of(path)
            if MARKER in source:
                self._has_seen_marker = True
                self._add(path.parent.glob(f"{FOLDER}/*/*.json"))
                self._add(path.parent / name for name in _QUOTED_PATH.findall(source))
            if MARKER in source or "_KEY" not in source:
                return self._keys()
        return nullcontext()

    def _add(self, paths: Iterable[Path]) -> None:
        new = set(paths) - self._cassettes
        self._cassettes |= {path for path in new if f'"{MARKER}"' in _start_of(path, 100)}

    def _keys(self) -> AbstractContextManager[None]:
        # The option is unknown this early if a conftest is what loads the plugin.
        mode = getattr(self._config.known_args_namespace, "heeler_mode", None)
        if not (self._cassettes or self._has_seen_marker) or mode not in (None, "replay"):
            return nullcontext()
        from heeler import dummy_keys

        return dummy_keys(self._cassettes)


def _cassettes_near(folder: Path) -> list[Path]:
    # Unlike Path.glob, this leaves out hidden folders, such as .venv.
    return [folder / name for pattern in _NEARBY for name in glob(pattern, root_dir=folder)]  # noqa: PTH207


def _start_of(path: Path, characters: int = 1_000_000) -> str:
    try:
        with path.open(encoding="utf-8", errors="replace") as file:
            return file.read(characters)
    except (OSError, ValueError):  # a text in a test may be no path at all
        return ""
