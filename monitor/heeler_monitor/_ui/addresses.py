"""Where the pages are."""

import re
from urllib.parse import urlencode

from markupsafe import Markup, escape

# Browsers rewrite a path that has dots or slashes, however they are encoded.
_FITS_A_PATH = re.compile(r"[A-Za-z0-9_-][A-Za-z0-9_.-]*")


def address(path: str, **query: object) -> Markup:
    """Leave out what is None. As Markup, a long address is not cut like other text."""
    given = {name: value for name, value in query.items() if value is not None}
    return escape(f"{path}?{urlencode(given, errors='replace')}" if given else path)


def run_address(id: str, **query: object) -> Markup:
    if _FITS_A_PATH.fullmatch(id):
        return address(f"/runs/{id}", **query)
    return address("/run", id=id, **query)


def agent_address(name: str, **query: object) -> Markup:
    if _FITS_A_PATH.fullmatch(name):
        return address(f"/agents/{name}", **query)
    return address("/agent", name=name, **query)
