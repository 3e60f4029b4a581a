"""The templates and styles that the HTML report and the web UI have in common."""

from importlib import resources

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from heeler._text import counted, printable, shorten
from heeler_toolkit._reports.figures import show_figure

_LONGEST_TEXT = 2000


def environment(*more: BaseLoader) -> Environment:
    templates = Environment(
        loader=ChoiceLoader([*more, PackageLoader("heeler_toolkit._reports", "html")]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(counted=counted, show_figure=show_figure)
    templates.filters.update(number="{:,}".format, percent=percent)
    return templates


def asset(name: str) -> str:
    return (resources.files("heeler_toolkit._reports") / "html" / name).read_text("utf-8")


def percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    return ">99%" if 0.995 <= share < 1 else "<1%" if 0 < share <= 0.005 else f"{share:.0%}"


def visible(text: str) -> str:
    """Keep the lines, and show every other control character as its escape."""
    return text if text.isprintable() else "\n".join(map(printable, text.split("\n")))


def _shown(value: object) -> object:
    """Everything that a template prints comes through here, before it is escaped."""
    if isinstance(value, Markup | int | float):
        return value
    return visible(shorten(str(value), _LONGEST_TEXT))
