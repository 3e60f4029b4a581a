"""Scorers by the ``kind`` that suites call them.

The built-in scorers are the scorer classes that ``heeler`` exports, just as a plugin's are those of
its module. Two scorers of one kind are an error only when a suite uses that kind. A kind borrowed
from another tool is used only if no scorer has its name, or if it is a subclass of that scorer.
"""

from collections.abc import Callable, Iterable
from importlib import import_module
from inspect import isabstract
from types import ModuleType

from heeler._errors import HeelerError, unknown
from heeler._registry import entry_points, load_plugin
from heeler._scorers.base import FunctionScorer, Scorer, decorated_scorers, kind_of
from heeler_toolkit._suites.formats import Kinds

Factory = Callable[..., Scorer]


class Catalogue:
    """The built-in scorers, those of entry points and of ``modules``, and ``@scorer`` functions.

    ``borrowed`` are other tools' kinds.
    """

    def __init__(self, modules: Iterable[ModuleType], borrowed: Kinds) -> None:
        self._borrowed = borrowed
        self._origins_by_kind: dict[str, dict[str, Factory]] = {}
        for origin, function in decorated_scorers.items():
            self._add(function.kind, origin, function)
        for module in modules:
            self._add_classes(module, dir(module))
        # Importing every built-in scorer takes longer than most suites do, so only names are kept.
        self._heeler = import_module("heeler")
        self._built_in = {kind_of(name): name for name in dir(self._heeler) if name[0].isupper()}

    def kinds(self) -> list[str]:
        self._add_classes(self._heeler, self._built_in.values())
        return sorted({*self._origins_by_kind, *self._borrowed, *entry_points("scorers")})

    def factory(self, kind: str) -> Factory:
        if kind in self._built_in:
            self._add_classes(self._heeler, [self._built_in[kind]])
        if point := entry_points("scorers").get(kind):
            plugin = load_plugin("scorers", kind)
            if not (is_scorer_class(plugin) or isinstance(plugin, FunctionScorer)):
                raise HeelerError(f"{point.value} is no Scorer class or @scorer function")
            self._add(kind, point.value, plugin)
        origins = self._origins_by_kind.get(kind, {})
        if len(origins) > 1:
            raise HeelerError(f"the kind {kind!r} is both {' and '.join(origins)}; rename one")
        own = next(iter(origins.values()), None)
        borrowed = self._borrowed.get(kind)
        if borrowed and (own is None or own in borrowed.__bases__):
            return borrowed
        if own is None:
            raise HeelerError(unknown("kind", kind, self.kinds()))
        return own

    def _add_classes(self, module: ModuleType, names: Iterable[str]) -> None:
        for name in names:
            if not name.startswith("_") and is_scorer_class(value := getattr(module, name)):
                self._add(kind_of(name), f"{module.__name__}.{name}", value)

    def _add(self, kind: str, origin: str, factory: Factory) -> None:
        origins = self._origins_by_kind.setdefault(kind, {})
        if factory not in origins.values():
            origins[origin] = factory


def is_scorer_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Scorer) and not isabstract(value)
