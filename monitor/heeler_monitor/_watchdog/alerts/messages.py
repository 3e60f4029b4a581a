"""An alert in each destination's words. Trace text stays text in all of them."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from heeler_monitor._watchdog.incidents import Incident
from heeler_monitor._watchdog.wording import spoken, without_addresses
from heeler_toolkit.internals import printable

_DISCORD_CHARACTERS, _SLACK_BYTES = 2000, 4000
_SLACK_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_LONGEST_NAME = 80
_TRACE_TEXT = ("agent", "action", "message", "trace_id")


class Alert(NamedTuple):
    incident: Incident
    is_recovery: bool = False

    @property
    def event(self) -> str:
        if not self.is_recovery:
            return "alert"
        return "accepted" if self.incident.accepted else "recovered"

    @property
    def time(self) -> datetime:
        return (self.is_recovery and self.incident.recovered_at) or self.incident.opened_at

    @property
    def title(self) -> str:
        return f"{self.event.upper()} {subject(self.incident)}"

    @property
    def details(self) -> list[str]:
        incident, when = self.incident, f"{self.time:%Y-%m-%d %H:%M} UTC"
        if self.is_recovery:
            return [f"It was: {incident.message}", f"{when}, after {_lasted(self)}"]
        example = f"; see the run {incident.trace_id}" if incident.trace_id else ""
        return [incident.message, f"{when}{example}"]

    def masked(self, mask: Callable[[str], str]) -> "Alert":
        """Mask each piece of trace text, before any is shortened."""
        texts: dict[str, Any] = {
            name: mask(text) for name in _TRACE_TEXT if (text := getattr(self.incident, name))
        }
        return self._replace(incident=replace(self.incident, **texts))


def subject(incident: Incident) -> str:
    if not (where := incident.agent[:_LONGEST_NAME]):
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
    """In a code block, no markup, link or mention works."""
    text = _for_a_chat(alert).replace("`", "\u02cb")
    fitted = _fit(text, _DISCORD_CHARACTERS - 8, lambda piece: len(piece.encode("utf-16-le")) // 2)
    return {"content": f"```\n{fitted}\n```", "allowed_mentions": {"parse": []}, "flags": 4}


def for_slack(alert: Alert) -> dict[str, Any]:
    def escaped(text: str) -> str:
        return "".join(_SLACK_ESCAPES.get(character, character) for character in text)

    text = _fit(_for_a_chat(alert), _SLACK_BYTES, lambda c: len(escaped(c).encode()))
    return {"text": escaped(text), "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


def _for_a_chat(alert: Alert) -> str:
    """Many read a channel, and its service keeps what is said, so no email address goes there."""
    alert = alert.masked(without_addresses)
    return _disarmed("\n".join(map(printable, [alert.title, *alert.details])))


def _lasted(alert: Alert) -> str:
    return spoken(alert.time - alert.incident.opened_at)


def _disarmed(text: str) -> str:
    """A bot may pass the text on, without the settings that came with it."""
    return re.sub(r"@(?=everyone|here|channel|[!&]?\d)", "@\u200b", text)


def _fit(text: str, limit: int, size_of: Callable[[str], int]) -> str:
    room = limit - size_of("…")
    for at, character in enumerate(text):
        if (room := room - size_of(character)) < 0:
            return text[:at] + "…"
    return text
