"""What a person's answer to HumanInTheLoopMiddleware means for one call."""

from datetime import datetime

from heeler.plugin import APPROVAL, DENIED, Event
from heeler_langchain._fields import Json


def decision_events(call: Json, decision: Json, time: datetime | None) -> list[Event]:
    kind, events = decision.get("type"), []
    runs = decision["edited_action"]["name"] if kind == "edit" else call["name"]
    if kind in ("approve", "edit"):
        events.append(Event(APPROVAL, {"name": runs, "id": call["id"], "approved": True}, time))
    # A person who answers in the tool's place, or picks another tool, has not let this one run.
    if kind in ("reject", "respond") or runs != call["name"]:
        events.append(Event(DENIED, {"name": call["name"], "id": call["id"]}, time))
    return events
