"""Where alerts go: the terminal, a file, Discord, Slack or any other webhook.

A destination makes one try, and says how it went. Retrying is the outbox's job. A webhook's URL is
its password, so no message here quotes the URL, or any exception or response that might hold it.
"""

import os
import ssl
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.message import Message
from email.utils import parsedate_to_datetime
from functools import partial
from hashlib import sha256
from http.client import HTTPException, responses
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from urllib.error import HTTPError, URLError
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from heeler import HeelerError
from heeler_monitor._watchdog.alerts.messages import Alert, as_record, for_discord, for_slack
from heeler_toolkit.internals import dumps, loads, print_lines

_FOR_EVER_SECONDS = 100 * 365 * 86_400.0
_TIMEOUT_SECONDS = 10
_LONGEST_WAIT_SECONDS = 3600.0
_LONGEST_ANSWER = 10_000
_STATUSES_OF_A_BAD_MESSAGE = (400, 413, 422)
_OTHER_THREAD = "put another thread's id after ?thread_id= in the URL"
# What to change, by the code in a refusal that is about the destination and not the message.
_DISCORD_REMEDIES = {
    "220001": "it posts to a forum, so add ?thread_id= and the id of one of its posts to the URL",
    "220002": "the URL may name a thread in only one way, so keep just ?thread_id=",
    "220003": "only a forum's webhook can start a thread, so name one with ?thread_id=",
    "10003": f"it knows no such thread, so {_OTHER_THREAD}",
    "50083": f"the thread is archived, so reopen it, or {_OTHER_THREAD}",
    "160005": f"the thread is locked, so unlock it, or {_OTHER_THREAD}",
    "50027": "the webhook's token is wrong, so copy its URL again",
}
_SLACK_REMEDIES = {
    "channel_is_archived": "unarchive the channel, or make a webhook for another",
    "channel_not_found": "make a webhook for a channel that exists",
    "user_not_found": "make a webhook for a user or a channel that exists",
    "action_prohibited": "ask an admin to let this webhook post there",
    "invalid_token": "copy the webhook's URL again, or make a new one",
    "no_service": "the webhook is switched off or gone, so make a new one",
}


class Outcome(NamedTuple):
    """How one try went. With no ``problem``, the alert arrived."""

    problem: str | None = None
    wait: float = 0
    """Seconds before anything more may be sent there."""
    transient: bool = False
    """It is worth trying again in this pass, and not only in the next."""
    refused: bool = False
    """The fault may lie in this alert alone, so the next is worth trying."""


class Destination(Protocol):
    kind: str
    id: str
    """What the store knows it by. It starts with the kind."""
    name: str
    """What a message calls it."""

    def send(self, alert: Alert) -> Outcome: ...


def _id_of(kind: str, address: str) -> str:
    return f"{kind} {sha256(address.encode(errors='replace')).hexdigest()[:16]}"


class Terminal:
    kind = "terminal"
    id = "terminal"
    name = "the terminal"

    def send(self, alert: Alert) -> Outcome:
        style = "bold green" if alert.is_recovery else "bold red"
        try:
            print_lines([[(alert.title, style)], *([(f"  {line}", "")] for line in alert.details)])
        except OSError as error:
            return Outcome(error.strerror or "it cannot be written")
        return Outcome()


class File:
    """A line of JSON is added for each alert."""

    kind = "file"

    def __init__(self, path: Path) -> None:
        self._path = path
        self.id = _id_of(self.kind, str(path.resolve()))
        self.name = str(path)

    def send(self, alert: Alert) -> Outcome:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with open(self._path, "ab", opener=partial(os.open, mode=0o600)) as file:
                file.write(dumps(as_record(alert)) + b"\n")
        except OSError as error:
            return Outcome(error.strerror or "it cannot be written")
        return Outcome()


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: object) -> None:
        return None


class Webhook:
    """Posts JSON to a URL. A login in the URL is sent as basic authentication."""

    kind = "webhook"
    name = "the webhook"
    user_agent = "heeler/{version}"
    pause = 0.0
    """The least number of seconds between two posts."""
    payload = staticmethod(as_record)
    remedies: Mapping[str, str] = {}

    def __init__(self, url: str) -> None:
        url = url.strip()
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not (valid and url.isascii() and url.isprintable() and " " not in url):
            raise HeelerError(f"what was given for --{self.kind} is not an http or https URL")
        self.id = _id_of(self.kind, url)
        self._headers = {
            "Content-Type": "application/json",
            "User-Agent": self.user_agent.format(version=version("heeler")),
        }
        login, _, host = parts.netloc.rpartition("@")
        if login:
            self._headers["Authorization"] = f"Basic {b64encode(unquote(login).encode()).decode()}"
        self._url = parts._replace(netloc=host, query=self._query(parts.query)).geturl()

    def send(self, alert: Alert) -> Outcome:
        request = Request(self._url, dumps(self.payload(alert)), self._headers)
        try:
            with build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_SECONDS) as answer:
                return Outcome(wait=max(self.pause, _until_reset(answer.headers)))
        except HTTPError as answer:
            with answer:
                return self._failure(answer, _body_of(answer))
        except (OSError, HTTPException, ValueError) as error:
            return Outcome(_describe_without_url(error), transient=True)

    def _query(self, query: str) -> str:
        return query

    def _failure(self, answer: HTTPError, body: dict[str, Any]) -> Outcome:
        status = answer.code
        code = str(body.get("code"))
        problem = f"it answered {status} {responses.get(status, '')}".rstrip()
        if 300 <= status < 400:
            problem += ", and redirects are not followed"
        wait = max(self.pause, _until_reset(answer.headers), _retry_after(answer.headers, body))
        if code in self.remedies:
            return Outcome(f"{problem} ({code}); {self.remedies[code]}", wait)
        transient = status in (408, 429) or status >= 500
        return Outcome(problem, wait, transient, refused=status in _STATUSES_OF_A_BAD_MESSAGE)


class Slack(Webhook):
    kind = "slack"
    name = "Slack"
    pause = 1.0
    payload = staticmethod(for_slack)
    remedies = _SLACK_REMEDIES


class Discord(Webhook):
    kind = "discord"
    name = "Discord"
    user_agent = "DiscordBot (heeler, {version})"  # Discord requires this form
    payload = staticmethod(for_discord)
    remedies = _DISCORD_REMEDIES

    def _query(self, query: str) -> str:
        """Add ``wait=true``. Without it, Discord reports success even for a lost message."""
        return urlencode(dict(parse_qsl(query)) | {"wait": "true"})

    def _failure(self, answer: HTTPError, body: dict[str, Any]) -> Outcome:
        """Never retry a webhook that is gone, since Discord blocks clients that do."""
        if answer.code == 404 and str(body.get("code")) not in self.remedies:
            problem = "it answered 404, so the webhook is gone; make a new one"
            return Outcome(problem, wait=_FOR_EVER_SECONDS)
        return super()._failure(answer, body)


def _body_of(answer: HTTPError) -> dict[str, Any]:
    """Read an error's body as an object with a ``code``. Slack sends only the bare code."""
    text = b""
    with suppress(OSError, HTTPException, ValueError, RecursionError):
        text = answer.read(_LONGEST_ANSWER)
        if isinstance(body := loads(text), dict):
            return body
    return {"code": text.decode(errors="replace").strip()}


def _until_reset(headers: Message) -> float:
    """Return the seconds until Discord allows another post."""
    spent = headers.get("X-RateLimit-Remaining") == "0"
    return _seconds(headers.get("X-RateLimit-Reset-After")) if spent else 0


def _retry_after(headers: Message, body: dict[str, Any]) -> float:
    """Take the longest wait that is asked for. The header may be in seconds, or a date."""
    header = headers.get("Retry-After", "")
    waits = [header, body.get("retry_after")]
    with suppress(ValueError, TypeError, OverflowError):
        waits.append((parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds())
    return max(map(_seconds, waits))


def _seconds(value: object) -> float:
    try:
        seconds = float(str(value))
    except ValueError:
        return 0
    return min(seconds, _LONGEST_WAIT_SECONDS) if seconds > 0 else 0


def _describe_without_url(error: Exception) -> str:
    cause = error.reason if isinstance(error, URLError) else error
    if isinstance(cause, ssl.SSLError):
        return f"TLS failed ({cause.reason})"
    if isinstance(cause, TimeoutError):
        return f"it did not answer in {_TIMEOUT_SECONDS} seconds"
    return f"it cannot be reached ({getattr(cause, 'strerror', None) or type(cause).__name__})"
