"""Filling in a model call from a request and a reply, in any provider's form.

Requests differ only in the keys that they use, so one table of keys serves all providers. Responses
differ more, so each provider's module describes its own as a ``Reply``.
"""

from collections.abc import Iterator
from typing import Any

from heeler.plugin import Message, Span, as_text, parse_json
from heeler_payloads import gemini
from heeler_payloads.messages import (
    is_by_model,
    is_conversation,
    is_entry,
    is_message,
    read_message,
    read_messages,
    read_prompt,
)
from heeler_payloads.providers import reply_in
from heeler_payloads.reading import Reading, Reply
from heeler_payloads.usage import read_usage, set_service_tier
from heeler_payloads.values import Json, first, in_snake_case, label, listed, mapping, objects

CUT_OFF_GAP = (
    "a reply was recorded before its end, so it may have called more tools; record all of it"
)

# Where requests keep each thing. Gemini's SDK has some of them under "config".
PROMPT_KEYS = ("messages", "contents", "input", "prompt", "prompts")
_SYSTEM_KEYS = ("system", "instructions", "system_instruction", "systemInstruction")
_MODEL_KEYS = ("model", "modelId", "model_id")
_TOOL_NAME_KEYS = ("function", "custom", "tool_spec", "system_tool")
# These keys refer to a prompt or an agent that the provider stores, and which may have more tools.
_STORED_KEYS = ("cachedContent", "cached_content", "promptVariables", "agent", "agent_id")
# These keys ask the provider to run tools itself.
_HOSTING_KEYS = ("mcp_servers", "web_search_options", "search_parameters")
# The keys of an untyped definition, Gemini's or Bedrock's, of a tool that the caller runs.
_CALLERS_TOOL_KEYS = {"function_declarations", "tool_spec", "cache_point"}


def is_request(value: Any) -> bool:
    """Say whether a value has a prompt under one of the keys that providers use."""
    prompt = first(value, *PROMPT_KEYS)
    return is_conversation(prompt) or (
        isinstance(prompt, str | list | dict) and first(value, *_MODEL_KEYS) is not None
    )


def prompt_of(request: Json) -> list[Any]:
    """Return a request's messages, its instructions first, still in the provider's form."""
    key = next((key for key in PROMPT_KEYS if request.get(key)), None)
    prompt: Any = request[key] if key else []
    if key == "contents":
        prompt = gemini.as_contents(prompt)
    elif key == "prompt" and label(prompt, "id") and not is_message(prompt):
        prompt = []  # OpenAI keeps the prompt that has this id
    elif isinstance(prompt, list) and len(prompt) == 1 and is_conversation(prompt[0]):
        prompt = prompt[0]  # LangChain has a batch of one prompt
    return [*instructions_of(request), *(prompt if isinstance(prompt, list) else [prompt])]


def instructions_of(request: Json) -> list[Any]:
    """Return a list of the system message that a request has beside its messages, or []."""
    system = first(request, *_SYSTEM_KEYS) or first(request.get("config"), *_SYSTEM_KEYS)
    if isinstance(system, dict):
        system = first(system, "parts", "content") or [system]
    return [{"role": "system", "content": system}] if system else []


def read_request(call: Span, request: Json) -> list[Span]:
    """Fill in what a model was asked. Return a span for any documents new in the prompt."""
    reading = read_prompt(prompt_of(request))
    call.input_messages = reading.messages or None
    describe_request(call, request)
    return reading.hand_over(call)


class PromptReader:
    """Reads the requests of a live run, each only from the previous request's last reply on.

    Each request repeats the conversation so far, so a long run would otherwise be read again and
    again. Model calls then also share the messages that they have in common.
    """

    def __init__(self) -> None:
        self._known: tuple[list[Any], list[Message]] = ([], [])
        """The entries before the last prompt's last reply, and the messages that they gave."""

    def read(self, call: Span, request: Json) -> list[Span]:
        """Fill in a call's prompt. Return a span for any documents that are new in it."""
        entries = prompt_of(request)
        reading = Reading()
        known_entries, known_messages = self._known
        start = len(known_entries)
        goes_on_with_a_reply = len(entries) > start and is_by_model(entries[start])
        if goes_on_with_a_reply and entries[:start] == known_entries:
            reading.messages = list(known_messages)
        else:
            start = 0
        entries_before_reply = None
        messages_before_reply = None
        was_by_model = False
        for index in range(start, len(entries)):
            by_model = is_by_model(entries[index])
            if by_model and not was_by_model:
                entries_before_reply = index
                messages_before_reply = len(reading.messages)
            read_message(entries[index], reading)
            if by_model:  # what came before a reply belongs to an earlier model call
                reading.forget_steps_and_events()
            was_by_model = by_model
        if entries_before_reply is not None:
            self._known = entries[:entries_before_reply], reading.messages[:messages_before_reply]
        call.input_messages = reading.messages or None
        return reading.hand_over(call)


def describe_request(call: Span, request: Json) -> None:
    """Fill in all that a request says but its prompt."""
    call.model = call.model or label(request, *_MODEL_KEYS)
    conversation = label(request, "conversation") or label(request.get("conversation"), "id")
    call.session_id = call.session_id or conversation
    # The provider then keeps the history, and the request has only what is new.
    call.continues = call.continues or bool(
        conversation
        or request.get("previous_response_id")
        or label(request.get("thread"), "previous_message_id")
    )
    if (tools := tools_in(request)) is not None:
        call.tools_offered = tool_names(tools)


def tools_in(request: Json) -> Any:
    """Return the definitions of the tools that a request offers, if it offers any."""
    for holder in (request, request.get("toolConfig"), request.get("config")):
        if tools := first(holder, "tools", "functions"):
            return tools
    return None


def tool_names(tools: Any) -> list[str]:
    """Return the names in a list of tool definitions, in any provider's form."""
    if isinstance(tools, dict):  # the Vercel AI SDK keys its tools by name
        return list(map(str, tools))
    return list(dict.fromkeys(name for tool in listed(tools) for name in _names_in(tool)))


def _names_in(tool: Any) -> Iterator[str]:
    """Yield the name of one tool's definition, or the names of a group of tools."""
    if isinstance(tool, str):
        yield tool
        return
    fields = in_snake_case(tool)
    named = next((fields[k] for k in _TOOL_NAME_KEYS if isinstance(fields.get(k), dict)), fields)
    members = first(fields, "function_declarations", "tools", "allowed_tools")
    kind = label(fields, "type")
    if members is not None:
        yield from tool_names(mapping(members).get("tool_names", members))
    elif name := label(named, "name"):
        yield name
    elif kind is None:  # each of Gemini's own tools is a key
        yield from (key for key in fields if key not in ("cache_point", "mcp_servers"))
    elif not kind.startswith("mcp"):  # a server lists its tools in the reply
        # "web_search_preview" and "web_search_20250305" are both the tool "web_search".
        yield kind.partition("_preview")[0].partition("_20")[0].removesuffix("_use")


def lists_all_tools(request: Json) -> bool:
    """Say whether the model has no tools but those in the request."""
    stored = (
        first(request, *_STORED_KEYS),
        label(request.get("prompt"), "id"),
        label(request.get("thread"), "previous_message_id"),
    )
    return bool(request) and not any(stored)


def may_host_tools(request: Json) -> bool:
    """Say whether the provider may run tools of its own while it answers."""
    if not lists_all_tools(request) or first(request, *_HOSTING_KEYS) is not None:
        return True
    return not all(map(_is_run_by_caller, objects(tools_in(request))))


def _is_run_by_caller(tool: Json) -> bool:
    if kind := label(tool, "type"):
        return kind in ("function", "custom")
    fields = in_snake_case(tool)
    return "name" in fields or fields.keys() <= _CALLERS_TOOL_KEYS


def is_reply(value: Any) -> bool:
    """Say whether a value is one whole response, and not a stream or a bare message."""
    return isinstance(value, dict) and (reply_in(value) is not None or _is_lone_choice(value))


def _is_lone_choice(value: Any) -> bool:
    """Recognise a choice that was logged without its completion. Cohere's replies look the same."""
    return "finish_reason" in mapping(value) and is_message(value.get("message"))


def as_reply(value: Any) -> Reply | None:
    """Recognise a response or a stream, or else the model's bare message, items or text."""
    if (reply := reply_in(value)) is not None:
        return reply
    if _is_lone_choice(value):
        return reply_in({"choices": [value]})
    if is_message(value):
        return Reply(
            [value],
            model=label(value, "model"),
            finish_reason=label(value, "finish_reason", "stop_reason", "stopReason"),
            usage=(value.get("usage"), value.get("usage_metadata")),
        )
    if isinstance(value, list) and any(map(is_entry, value)):
        return Reply(value, finish_reason=label(value[-1], "finish_reason"))
    return Reply([{"role": "assistant", "content": value}]) if isinstance(value, str) else None


def read_reply(call: Span, reply: Any, reading: Reading | None = None) -> list[Span]:
    """Fill in a model call from its reply, and return the steps that the provider took inside it.

    ``reply`` is whatever ``as_reply`` recognises, or what it returned. Anything else gives the gap
    ``steps``. Pass the ``reading`` of the conversation so far, if there is one.
    """
    if not isinstance(reply, Reply):
        reply = as_reply(reply)
    if reply is None:
        call.gaps["steps"] = (
            f"the reply of the model call {call.name!r} is in a form that Heeler does not know, so "
            "it may have asked for tools; record the provider's own response"
        )
        return []
    reading = reading or Reading()
    if reply.entries is not None:
        start = len(reading.messages)
        reading.begin("assistant")
        for item in reply.entries:
            read_message(item, reading, "assistant")
        call.output_messages = reading.messages[start:]
    _describe_reply(call, reply)
    if reply.other_choices:
        _note_other_choices(call, reply.other_choices)
    return reading.hand_over(call)


def _describe_reply(call: Span, reply: Reply) -> None:
    call.model = reply.model or call.model
    call.provider = call.provider or reply.provider
    call.response_id = reply.id or call.response_id
    call.finish_reason = reply.finish_reason or call.finish_reason
    call.usage = read_usage(*reply.usage) or call.usage
    set_service_tier(call.usage, reply.service_tier)
    call.gaps.update(reply.gaps)
    if reply.error:
        call.status = "error"
        call.error = error_text(reply.error)
    elif reply.is_cut_off or reply.is_incomplete or _ends_on_an_incomplete_item(reply):
        call.status = "incomplete"
        if reply.is_cut_off:
            call.gaps["steps"] = CUT_OFF_GAP


def _note_other_choices(call: Span, choices: list[list[Any]]) -> None:
    """Record how many choices there were, and report a gap if they ask for different calls.

    The first choice stands for the reply, but the program may have acted on any of them.
    """
    call.attributes["gen_ai.request.choice.count"] = 1 + len(choices)
    others = [_calls_in(read_messages(choice, "assistant").messages) for choice in choices]
    if any(calls and calls != _calls_in(call.output_messages or []) for calls in others):
        call.gaps["steps"] = (
            "a model gave several choices that ask for different tool calls, and only the first "
            "is recorded; ask for one choice"
        )


def _calls_in(messages: list[Message]) -> list[tuple[str, Any]]:
    return [(c.name, parse_json(c.arguments)) for message in messages for c in message.tool_calls]


def _ends_on_an_incomplete_item(reply: Reply) -> bool:
    """Say whether a reply's last message has the status "incomplete".

    A log of the Responses API's items has no finish reason, so only this shows a cut.
    """
    last = mapping(reply.entries[-1]) if reply.entries else {}
    return last.get("type") == "message" and last.get("status") == "incomplete"


def error_text(error: Any) -> str:
    """Return a provider's error as text, out of whichever layers it is wrapped in."""
    while isinstance(error, dict) and error.get("error"):
        error = error["error"]
    message = label(error, "message", "Message")
    kind = label(error, "type", "status")
    if message is None:
        return as_text(error)
    # OpenAI's types are too broad to say anything, and its errors have these two keys.
    is_informative = kind not in (None, "error") and (
        "status" in error or error.keys().isdisjoint(("code", "param"))
    )
    return f"{kind}: {message}" if is_informative else message
