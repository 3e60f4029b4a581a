"""``heeler serve``: choosing the token, and starting the server.

Without a token of the user's own, it listens on loopback alone. The port is taken before the store
is opened or a token is saved, so a second server on the same port changes nothing.
"""

import click

from heeler import HeelerError
from heeler_monitor._opening import monitor_extra, open_database
from heeler_toolkit.internals import printable, warn, which_store

_SHORTEST_GOOD_TOKEN = 16
# An exporter gives a batch ten seconds in all, and should have time to send it again.
_STORE_TIMEOUT_SECONDS = 2.5


@click.command()
@which_store
@click.option("--host", metavar="ADDRESS", default="127.0.0.1", help="Listen here [127.0.0.1].")
@click.option("--port", metavar="N", type=click.IntRange(0, 65535), default=8787, help="[8787]")
@click.option("--token", metavar="TOKEN", envvar="HEELER_TOKEN", help="Your own [HEELER_TOKEN].")
@click.option(
    "--max-body", metavar="MIB", type=click.IntRange(1), default=64, help="Largest request [64]."
)
def serve(db: str | None, host: str, port: int, token: str | None, max_body: int) -> None:
    """Receive OTLP, and serve the web UI and the REST API.

    It makes a token, and prints a link that signs in. To listen beyond this machine's loopback,
    give it a token of your own, which senders then need too.
    """
    with monitor_extra():
        from heeler_monitor._http import MEBIBYTE
        from heeler_monitor._server.access import is_loopback
        from heeler_monitor._server.app import address_of, create_app, listen, serve_until_stopped
        from heeler_monitor._tokens import Token, new_token

    if token is not None:
        token = token.strip()
        _check_token(token)
    elif not is_loopback(host):
        raise HeelerError(f"others could reach {host!r}, so set HEELER_TOKEN to a long random text")
    with listen(host, port) as listener:
        database = open_database(db, create=True, timeout=_STORE_TIMEOUT_SECONDS)
        address = address_of(listener)
        in_use = Token(token, is_given=True) if token else new_token(listener)
        click.echo(printable(f"Serving {database.name} at {address}"), err=True)
        if not in_use.is_given:
            click.echo(f"Sign in at {address}/?token={in_use.secret}", err=True)
        click.echo(f"Send OTLP to {address}/v1/traces", err=True)
        app = create_app(database, token=in_use, max_body_bytes=max_body * MEBIBYTE)
        serve_until_stopped(app, listener)


def _check_token(token: str) -> None:
    if not (token and token.isascii() and token.isprintable()):
        raise HeelerError("the token must be printable ASCII, and not empty")
    if len(token) < _SHORTEST_GOOD_TOKEN:
        warn(f"a token of under {_SHORTEST_GOOD_TOKEN} characters may be guessed")
