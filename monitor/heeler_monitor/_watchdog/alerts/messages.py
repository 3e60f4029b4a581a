"""An alert in each destination's words.

An alert quotes trace text, which anyone who talks to the agent may have written. It stays text in
every destination: it cannot format a message, make a link or mention anyone.
"""

import html
import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from heeler_monitor._watchdog.incidents import Incident
from heeler_monitor._watchdog.wording import show_duration, without_addresses
from heeler_toolkit.internals import printable

_DISCORD_CHARACTERS = 2000
_DISCORD_SUPPRESS_EMBEDS = 4
_CODE_BLOCK = "```\n{}\n```"
_SLACK_BYTES = 4000
# The @ of a mention of everyone, or of a user or a role by its number.
_MENTION = re.compile(r"@(?=everyone|here|channel|[!&]?\d)")
_LONGEST_NAME = 80
_TRACE_TEXT = ("agent", "action", "message", "trace_id")


class Alert(NamedTuple):
    """The news that an incident has opened, or that it has ended."""

    incident: Incident
    is_recovery: bool = False

    @property
    def event(self) -> str:
        if not self.is_recovery:
            return "alert"
        return "accepted" if self.incident.accepted else "recovered"

    @property
    def time(self) -> datetime:
        if self.is_recovery and self.incident.recovered_at:
            return self.incident.recovered_at
        return self.incident.opened_at

    @property
    def title(self) -> str:
        return f"{self.event.upper()} {subject(self.incident)}"

    @property
    def details(self) -> list[str]:
        incident = self.incident
        when = f"{self.time:%Y-%m-%d %H:%M} UTC"
        if self.is_recovery:
            lasted = show_duration(self.time - incident.opened_at)
            return [f"It was: {incident.message}", f"{when}, after {lasted}"]
        example = f"; see the run {incident.trace_id}" if incident.trace_id else ""
        return [incident.message, f"{when}{example}"]

    def masked(self, mask: Callable[[str], str]) -> "Alert":
        """Mask each piece of trace text, before any is shortened."""
        texts: dict[str, Any] = {
            name: mask(text) for name in _TRACE_TEXT if (text := getattr(self.incident, name))
        }
        return self._replace(incident=replace(self.incident, **texts))


def subject(incident: Incident) -> str:
    """Name an incident, as in "#3 latency in support, tool search"."""
    where = incident.agent[:_LONGEST_NAME]
    if not where:
        return f"#{incident.id} {incident.kind}"
    if incident.action is not None and (incident.is_tool or incident.action != "run"):
        where += f", {'tool' if incident.is_tool else 'action'} {incident.action[:_LONGEST_NAME]}"
    return f"#{incident.id} {incident.kind} in {where}"


def as_record(alert: Alert) -> dict[str, Any]:
    incident = alert.incident
    return {
        "event": alert.event,
        "incident": incident.id,
        "time": alert.time.isoformat(),
        "agent": incident.agent or None,
        "action": incident.action,
        "is_tool": incident.is_tool,
        "kind": incident.kind,
        "message": incident.message,
        "trace_id": incident.trace_id,
        "opened_at": incident.opened_at.isoformat(),
    }


def for_discord(alert: Alert) -> dict[str, Any]:
    """Return Discord's payload. The text is in a code block, where markup and links do nothing."""
    text = _chat_text(alert).replace("`", "\N{MODIFIER LETTER GRAVE ACCENT}")
    room = _DISCORD_CHARACTERS - len(_CODE_BLOCK.format(""))
    fitted = _fit(text, room, lambda piece: len(piece.encode("utf-16-le")) // 2)
    return {
        "content": _CODE_BLOCK.format(fitted),
        "allowed_mentions": {"parse": []},
        "flags": _DISCORD_SUPPRESS_EMBEDS,
    }


def for_slack(alert: Alert) -> dict[str, Any]:
    escape = partial(html.escape, quote=False)  # Slack asks for just &, < and >
    text = _fit(_chat_text(alert), _SLACK_BYTES, lambda piece: len(escape(piece).encode()))
    return {"text": escape(text), "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


def _chat_text(alert: Alert) -> str:
    """Return an alert's text for a chat channel, with email addresses masked.

    Mentions are broken up too, since a bot may repost the text without the settings that forbid
    them.
    """
    alert = alert.masked(without_addresses)
    text = "\n".join(map(printable, [alert.title, *alert.details]))
    return _MENTION.sub("@\N{ZERO WIDTH SPACE}", text)


def _fit(text: str, limit: int, size_of: Callable[[str], int]) -> str:
    """Cut a text to a limit, which each service counts in its own units."""
    room = limit - size_of("…")
    for position, character in enumerate(text):
        room -= size_of(character)
        if room < 0:
            return text[:position] + "…"
    return text
