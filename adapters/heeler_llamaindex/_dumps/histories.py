"""Chat histories, in which each assistant message is one model call."""

from typing import Any

from heeler.plugin import Message, Run
from heeler_llamaindex._dumps.messages import read_messages
from heeler_llamaindex._dumps.spans import add_span
from heeler_llamaindex._paths import get
from heeler_llamaindex._replies import read_metadata


def add_history(run: Run, raw: list[Any]) -> None:
    root, heard, replied = run.spans[0], list[Message](), False
    # A tool that returns directly has its result repeated, as if the model had said it.
    direct = raw[-1] if get(raw[-1], "additional_kwargs", "tool_call_id") else None
    for message in (messages := read_messages(raw, run)):
        if message.role != "assistant" or (direct and message is messages[-1]):
            heard.append(message)
            continue
        call = add_span(run, "llm", "chat")
        call.input_messages, call.output_messages, call.continues = heard, [message], replied
        heard, replied = [], True
    if not replied:
        root.input_messages = heard
    elif heard:
        root.output_messages, root.continues = heard, True
    if any(message.role == "user" for message in messages):
        root.input = None
    replies = [item for item in raw if get(item, "role") == "assistant"]
    if len(replies) == len(calls := [span for span in run.spans if span.kind == "llm"]):
        for call, reply in zip(calls, replies, strict=True):
            read_metadata(call, reply)  # some providers put usage in additional_kwargs
