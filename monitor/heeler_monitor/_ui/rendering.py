"""Turning a template into a response, and serving the files that pages load."""

from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from http import HTTPStatus
from importlib import resources
from typing import Any, NamedTuple

import msgspec
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader
from markupsafe import Markup, escape

from heeler_monitor._store.tables import in_utc
from heeler_monitor._tokens import Token
from heeler_monitor._ui import graph as drawing
from heeler_monitor._ui.charts import PERIODS
from heeler_monitor._ui.navigation import address, agent_address, run_address
from heeler_monitor._ui.replay_form import main_fields
from heeler_monitor._ui.run_page import role_of
from heeler_toolkit.internals import (
    SharedList,
    as_text,
    asset,
    dumps,
    environment,
    make_encodable,
    parse_json,
    printable,
    shorten,
    visible,
)

_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_AGES = (("d", 86_400), ("h", 3600), ("min", 60))


class StaticFile(NamedTuple):
    content: str
    media_type: str
    version: str


def page(template: str, status_code: int = 200, **context: Any) -> HTMLResponse:
    return HTMLResponse(_templates().get_template(template).render(context), status_code)


def problem_page(status_code: int, message: str) -> HTMLResponse:
    return page("problem.html", status_code, title=HTTPStatus(status_code).phrase, message=message)


def sign_in_page(
    token: Token, status_code: int = 200, *, then: str = "/", problem: str | None = None
) -> HTMLResponse:
    """It says where to find the token. Its form posts that, and the page to go to ``then``."""
    whereabouts = {"is_given": token.is_given, "file": token.file}
    return page("sign_in.html", status_code, then=then, problem=problem, **whereabouts)


@cache
def static_files() -> dict[str, StaticFile]:
    folder = resources.files("heeler_monitor._ui") / "static"
    texts = {file.name: file.read_text("utf-8") for file in folder.iterdir()}
    return {
        name: StaticFile(text, media_type, sha256(text.encode()).hexdigest()[:12])
        for name, text in {**texts, "shared.css": asset("shared.css")}.items()
        if (media_type := _MEDIA_TYPES.get(name.rpartition(".")[2]))
    }


@cache
def _templates() -> Environment:
    templates = environment(PackageLoader("heeler_monitor._ui"))
    templates.globals.update(
        address=address, agent_address=agent_address, run_address=run_address, static=_static
    )
    templates.globals.update(
        main_fields=main_fields, role_of=role_of, sizes=drawing, periods=PERIODS
    )
    templates.filters.update(as_text=as_text, printable=printable, shorten=shorten, utc=in_utc)
    templates.filters.update(ago=_ago, indented=_indented, start=_start, typed=_typed, whole=_whole)
    return templates


def _static(name: str) -> Markup:
    return address(f"/static/{name}", v=static_files()[name].version)


def _ago(time: datetime) -> str:
    seconds = (datetime.now(UTC) - in_utc(time)).total_seconds()
    if not -60 < seconds < 30 * 86_400:
        return in_utc(time).strftime("%Y-%m-%d")
    ages = (f"{seconds // length:.0f} {unit} ago" for unit, length in _AGES if seconds >= length)
    return next(ages, "just now")


def _indented(value: object) -> str:
    """Lay out JSON, whether it was recorded as a value or as text."""
    if not isinstance(parsed := parse_json(value), dict | list | SharedList):
        return as_text(value)
    return msgspec.json.format(dumps(parsed)).decode()


def _whole(text: str) -> Markup:
    """Print text at any length. Otherwise it is cut."""
    return escape(visible(text.expandtabs(4).replace("\r\n", "\n")))


def _start(text: str, length: int) -> Markup:
    return _whole(text if len(text) <= length else f"{text[:length]}…")


def _typed(text: str) -> Markup:
    """Print text in a form's field, from where it must come back as it was."""
    return escape(make_encodable(text))
