"""Scorers by the ``kind`` that suites call them."""

from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from inspect import isabstract
from types import ModuleType

from heeler._errors import HeelerError, unknown
from heeler._registry import entry_points, load_plugin
from heeler._scorers.base import FunctionScorer, Scorer, decorated_scorers, kind_of

Factory = Callable[..., Scorer]


class Catalogue:
    """The scorers of entry points and of plugin modules, and all ``@scorer`` functions.

    The built-in scorers are found as a plugin's are: they are the classes that ``heeler`` exports.
    ``borrowed`` are other tools' kinds. Each gives way to a scorer of its name that it does not
    extend.
    """

    def __init__(self, modules: Iterable[ModuleType], borrowed: Mapping[str, type[Scorer]]) -> None:
        self._borrowed = borrowed
        self._known: dict[str, dict[str, Factory]] = {}
        for origin, function in decorated_scorers.items():
            self._add(function.kind, origin, function)
        for module in modules:
            self._add_classes(module, dir(module))
        # Importing every built-in scorer takes longer than most suites do.
        self._own = import_module("heeler")
        self._own_names = {kind_of(name): name for name in dir(self._own) if name[0].isupper()}

    def kinds(self) -> list[str]:
        self._add_classes(self._own, self._own_names.values())
        return sorted({*self._known, *self._borrowed, *entry_points("scorers")})

    def factory(self, kind: str) -> Factory:
        if kind in self._own_names:
            self._add_classes(self._own, [self._own_names[kind]])
        points = entry_points("scorers")
        if kind in points:
            plugin = load_plugin("scorers", kind)
            if not (is_scorer_class(plugin) or isinstance(plugin, FunctionScorer)):
                raise HeelerError(f"{points[kind].value} is no Scorer class or @scorer function")
            self._add(kind, points[kind].value, plugin)
        borrowed = self._borrowed.get(kind)
        if kind not in self._known:
            if borrowed is None:
                raise HeelerError(unknown("kind", kind, self.kinds()))
            return borrowed
        if len(origins := self._known[kind]) > 1:
            raise HeelerError(f"the kind {kind!r} is both {' and '.join(origins)}; rename one")
        [own] = origins.values()
        return borrowed if borrowed and own in borrowed.__bases__ else own

    def _add_classes(self, module: ModuleType, names: Iterable[str]) -> None:
        for name in names:
            if not name.startswith("_") and is_scorer_class(value := getattr(module, name)):
                self._add(kind_of(name), f"{module.__name__}.{name}", value)

    def _add(self, kind: str, origin: str, factory: Factory) -> None:
        origins = self._known.setdefault(kind, {})
        if factory not in origins.values():
            origins[origin] = factory


def is_scorer_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Scorer) and not isabstract(value)
