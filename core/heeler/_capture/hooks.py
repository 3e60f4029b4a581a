"""Installing each hook once its framework is imported, even if that is in mid-capture."""

import sys
import threading
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from heeler._capture import missed_steps
from heeler._capture.recording import Recording, here
from heeler._errors import HeelerError, describe, how_to_install, unknown
from heeler._registry import entry_points, warn, working_plugins

_install_lock = threading.RLock()


def check_names(adapters: Sequence[str]) -> None:
    if isinstance(adapters, str):
        raise HeelerError("adapters must be a list of names, not one string")
    for name in adapters:
        if name not in entry_points("hooks"):
            raise HeelerError(unknown("adapter", name, entry_points("hooks")))


def install(adapters: frozenset[str] | None) -> dict[str, str]:
    """Install the wanted hooks whose framework is imported. Return why any could not be."""
    hooks = working_plugins("hooks")
    faults = {
        name: f"the {name} hook could not be loaded; see `heeler adapters`"
        for name in entry_points("hooks")
        if name not in hooks and (adapters is None or name in adapters)
    }
    done = set()  # hooks may share a static method, as those of model clients do
    for name, hook in hooks.items():
        if (adapters is None or name in adapters) and hook.install not in done:
            done.add(hook.install)
            imported = [module for module in _modules_of(hook) if module in sys.modules]
            if imported and (fault := _install(name, hook, imported)):
                faults[name] = fault
    with _install_lock:
        if _WATCHER not in sys.meta_path:
            sys.meta_path.insert(0, _WATCHER)
    return faults


def in_use() -> list[Any]:
    """Return the hooks whose framework is imported."""
    hooks = working_plugins("hooks").values()
    return [hook for hook in hooks if not sys.modules.keys().isdisjoint(_modules_of(hook))]


def _modules_of(hook: Any) -> tuple[str, ...]:
    return (hook.module,) if isinstance(hook.module, str) else tuple(hook.module)


def _install(name: str, hook: Any, modules: Sequence[str] = ()) -> str | None:
    """Install a hook, or return why not. Each capture does it anew, as user code can undo it."""
    try:
        # Wait for another thread's import before taking the lock, which that thread needs next.
        for module in modules:
            loaded = sys.modules.get(module)  # None is how a test blocks an import
            if loaded and getattr(getattr(loaded, "__spec__", None), "_initializing", False):
                import_module(module)
        with _install_lock:
            hook.install()
    except Exception as error:
        advice = f"; {how_to_install(name)}" if isinstance(error, ImportError) else ""
        fault = f"the {name} hook could not be installed: {describe(error)}{advice}"
        warn(fault)
        return fault
    return None


class _ImportWatcher:
    """An import finder that, while a capture is open, installs a hook when its module has loaded.

    The import may be on any thread: the capture may use the module next, or have handed it work.
    """

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not (_open_recordings() and _hooks_watching(name)):
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (f.find_spec(name, path, target) for f in others)), None)
        if spec is not None and spec.loader is not None:
            spec.loader = _InstallingLoader(spec.loader)  # type: ignore[assignment]
        return spec


class _InstallingLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._loader  # before the module runs, since it may use its loader
        if module.__spec__:
            module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for name, hook in _hooks_watching(module.__name__).items():
            recordings = [each for found in _open_recordings() for each in found.listening(name)]
            if recordings and (fault := _install(name, hook)):
                for recording in recordings:
                    recording.gaps.setdefault("steps", fault)


def _open_recordings() -> list[Recording]:
    """Return the open recordings, and the context's: in a child process, that is the parent's."""
    place = here.get()
    return [*missed_steps.open_recordings(), *([place.recording] if place else ())]


def _hooks_watching(module: str) -> dict[str, Any]:
    hooks = working_plugins("hooks")
    return {name: hook for name, hook in hooks.items() if module in _modules_of(hook)}


_WATCHER = _ImportWatcher()
