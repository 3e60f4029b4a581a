"""Turning a template into a response, and serving the files that pages load.

The templates escape trace text, and cut it if it is long. A filter here that returns Markup has
escaped the text itself, and so is not cut.
"""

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

from heeler.plugin import as_text, parse_json
from heeler_monitor._store.tables import in_utc
from heeler_monitor._tokens import Token
from heeler_monitor._ui import graph
from heeler_monitor._ui.charts import PERIODS
from heeler_monitor._ui.navigation import address, agent_address, run_address
from heeler_monitor._ui.replay_form import main_fields
from heeler_monitor._ui.run_page import role_of
from heeler_toolkit.internals import (
    SharedList,
    asset,
    dumps,
    environment,
    make_encodable,
    printable,
    shorten,
    visible,
)

_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_SECONDS_IN = {"d": 86_400, "h": 3600, "min": 60}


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
    """Say where to find the token, and show a form for it that leads on to the page ``then``."""
    source = {"is_given": token.is_given, "file": token.file}
    return page("sign_in.html", status_code, then=then, problem=problem, **source)


@cache
def static_files() -> dict[str, StaticFile]:
    folder = resources.files("heeler_monitor._ui") / "static"
    texts = {file.name: file.read_text("utf-8") for file in folder.iterdir()}
    texts["shared.css"] = asset("shared.css")
    files = {}
    for name, text in texts.items():
        if media_type := _MEDIA_TYPES.get(name.rpartition(".")[2]):
            files[name] = StaticFile(text, media_type, sha256(text.encode()).hexdigest()[:12])
    return files


@cache
def _templates() -> Environment:
    templates = environment(PackageLoader("heeler_monitor._ui"))
    templates.globals.update(
        address=address,
        agent_address=agent_address,
        run_address=run_address,
        static=_static,
        main_fields=main_fields,
        role_of=role_of,
        sizes=graph,
        periods=PERIODS,
    )
    templates.filters.update(
        as_text=as_text,
        printable=printable,
        shorten=shorten,
        utc=in_utc,
        ago=_ago,
        indented=_indented,
        start=_start,
        typed=_typed,
        whole=_whole,
    )
    return templates


def _static(name: str) -> Markup:
    return address(f"/static/{name}", v=static_files()[name].version)


def _ago(time: datetime) -> str:
    seconds = (datetime.now(UTC) - in_utc(time)).total_seconds()
    if not -60 < seconds < 30 * 86_400:
        return in_utc(time).strftime("%Y-%m-%d")
    for unit, length in _SECONDS_IN.items():
        if seconds >= length:
            return f"{seconds // length:.0f} {unit} ago"
    return "just now"


def _indented(value: object) -> str:
    """Lay out JSON, whether it was recorded as a value or as text."""
    parsed = parse_json(value)
    if not isinstance(parsed, dict | list | SharedList):
        return as_text(value)
    return msgspec.json.format(dumps(parsed)).decode()


def _whole(text: str) -> Markup:
    """Escape text without cutting it, as templates otherwise do to long text."""
    return escape(visible(text.expandtabs(4).replace("\r\n", "\n")))


def _start(text: str, length: int) -> Markup:
    return _whole(text if len(text) <= length else f"{text[:length]}…")


def _typed(text: str) -> Markup:
    """Escape text for a form's field, changing nothing that would be posted back."""
    return escape(make_encodable(text))
