"""Finding plugins through entry points.

Nothing is imported until it is needed, and nothing is looked up twice. A broken plugin is an error
for whoever asks for it by name, and only a warning where all of a group are tried.
"""

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any

from heeler._errors import HeelerError, describe, unknown
from heeler._secrets import masked_text

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


@cache
def entry_points(group: str) -> dict[str, "EntryPoint"]:
    """Return what is registered under ``heeler.<group>``, by name."""
    found: dict[str, EntryPoint] = {}
    for point in _installed().select(group=f"heeler.{group}"):
        other = found.setdefault(point.name, point)
        if other.value != point.value:
            both = " and ".join(f"{p.value} (from {distribution_of(p)})" for p in (other, point))
            raise HeelerError(f"two {group} are named {point.name!r}: {both}; uninstall one")
    return dict(sorted(found.items()))


@cache
def _installed() -> Any:
    """Read every installed package's entry points once. Asking by group would read them again."""
    from importlib import metadata

    return metadata.entry_points()


def distribution_of(point: "EntryPoint") -> str:
    return point.dist.name if point.dist else point.module


def load_plugin(group: str, name: str, *, instantiate: bool = False) -> Any:
    """Import a plugin. With ``instantiate``, a class gives a new instance at each call."""
    points = entry_points(group)
    if name not in points:
        raise HeelerError(unknown(group.removesuffix("s"), name, points))
    try:
        plugin = _imported(group, name)
        return plugin() if instantiate and isinstance(plugin, type) else plugin
    except (Exception, SystemExit) as error:  # sys.exit(0) must not pass the build
        raise HeelerError(
            f"the {group.removesuffix('s')} {name!r} from {distribution_of(points[name])} "
            f"could not be loaded: {describe(error)}"
        ) from error


@cache
def _imported(group: str, name: str) -> Any:
    return entry_points(group)[name].load()


@cache
def working_plugins(group: str) -> dict[str, Any]:
    """Return an instance of each plugin that loads, and report those that do not."""
    working = {}
    for name in entry_points(group):
        try:
            working[name] = load_plugin(group, name, instantiate=True)
        except HeelerError as error:
            warn(str(error))
    return working


def most_confident(group: str, plugins: Iterable[tuple[str, Any]], subject: object) -> str | None:
    """Return the name of the plugin surest that ``subject`` is its own, if any thinks so."""
    best = 0.0
    names = []
    for name, plugin in plugins:
        try:
            confidence = float(plugin.detect(subject))
        except (Exception, SystemExit) as error:
            warn(f"the {group.removesuffix('s')} {name!r} failed in detect(): {describe(error)}")
            continue
        if confidence > best:
            best = confidence
            names = [name]
        elif confidence == best > 0:
            names.append(name)
    if len(names) > 1:
        raise HeelerError(f"the {group} {' and '.join(map(repr, names))} are equally sure of it")
    return names[0] if names else None


def warn(message: str, error: BaseException | None = None) -> None:
    """Log a message with its secrets masked, and the error's traceback if it shows no secret."""
    import logging
    import traceback

    if error and masked_text(report := "".join(traceback.format_exception(error))) != report:
        error = None
    logging.getLogger("heeler").warning("%s", masked_text(message), exc_info=error)
