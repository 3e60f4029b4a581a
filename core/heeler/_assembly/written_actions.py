"""Noticing actions that a model wrote as text or code, for its framework to run.

A ReAct agent or a code agent makes no tool call that a provider knows of. Unless spans show what
was then run, its record lists no calls, and would pass for that of an agent which used no tool.
Some replies are plainly calls. Others could be answers, and what comes next decides.
"""

import re
from itertools import zip_longest
from typing import Any

from heeler._assembly.outline import Outline
from heeler._json import parse_json
from heeler._schema.spans import ANSWER_KEYS, TOOL_KINDS, Message, Span

# Chat templates and prompting libraries mark a call with these. Prose quotes them in backticks.
_CALL_MARKER = re.compile(
    r"(?<!`)(?:<[|\uff5c]?(?:tool|function)[_\u2581]?(?:call|use)|<function=|<\|python_tag\|>"
    r"|<invoke name=|\[TOOL_CALLS\]|\[\[ ## next_tool_name ## \]\]|```tool_code)"
)
# A ReAct step has a line such as "Action: search", and one with its thought or its input.
_REACT_ACTION = re.compile(
    r"(?im)^[ \t*]*(?:action|tool)(?: \d+)?\**:\**\s*+(?!finish\b|final.answer\b|none\b)[\w.-]"
)
_REACT_REST = re.compile(r"(?im)^[ \t*]*(?:thought|(?:action|tool) (?:\d+ )?input)(?: \d+)?\**:")
_JSON_CALL = re.compile(r'"(?:action_input|tool_input|tool_args)"\s*:')
_JSON_ANSWER = re.compile(r'(?i)"(?:action|name|tool_name)"\s*:\s*"final.answer"')
_CALL_KEY = re.compile(r"(?i)action|tool|function|command")
# A reply that ends in an element such as <write_to_file> is addressed to a program.
_ENDS_IN_A_COMMAND = re.compile(r"</(?!final_answer)(?:\w+_\w+|exec\w*|command|python|bash)>\s*\Z")
_CODE = re.compile(r"```[^\n]*\n|<code>")
# How frameworks open the message that reports what an action, or some code, returned.
_TOOL_RESULT = re.compile(
    r"(?i)\W{0,3}(?:observation(?: \d+)?|(?:tool|function|action)[ _](?:result|output|response))"
    r"\s*[:>\n]"
)
_CODE_RESULT = re.compile(
    r"(?i)\W{0,3}(?:execution (?:logs|result|output)|exit ?code|return ?code|code output"
    r"|(?:output|result|stdout)\s*[:>])"
)
_SAYS_CODE_IS_RUN = re.compile(r"(?i)\bexecut|\b(?:shell|terminal|command line)\b")


def unrecorded_action(outline: Outline) -> Span | None:
    """Return a model call that wrote an action, where no tool span shows what was run."""
    for calls in outline.threads.values():
        for call, following in zip_longest(calls, calls[1:]):
            if not (text := _plain_reply_of(call)):
                continue
            if _is_a_call(text) and not _has_tool_span(outline, call, following):
                return call
            if following is None:
                was_run = "final_answer(" in text  # a code agent's last step can do more too
            else:
                was_run = _was_run(text, following)
                was_run = was_run or _code_was_run(text, calls, following, outline)
            # Code need not call a tool each time, so one span shows that its calls are recorded.
            if was_run and not _has_tool_span(outline, call, None):
                return call
    return None


def _plain_reply_of(call: Span) -> str | None:
    """Return the text of a reply that asks for no tool in the provider's own way."""
    reply = call.output_messages or ()
    for message in reply:
        if message.tool_calls:
            return None
    if call.status == "error":
        return None
    return "\n".join(message.content or "" for message in reply)


def _is_a_call(text: str) -> bool:
    """Say whether a reply is plainly a call, wherever in the run it stands."""
    if ("<" in text or "[" in text or "`" in text) and _CALL_MARKER.search(text):
        return True
    if ":" not in text:
        return False
    if "\n" in text and _REACT_REST.search(text) and _REACT_ACTION.search(text):
        return True
    if "{" not in text or _JSON_ANSWER.search(text):
        return False
    value = _json_in(text)
    is_bare_call = value.keys() in ({"name", "arguments"}, {"name", "parameters"})
    return is_bare_call or bool(_JSON_CALL.search(text))


def _was_run(text: str, following: Span) -> bool:
    """Say whether the next prompt answers a reply as a program would, or as no user would."""
    reaction = _reaction_to(text, following)
    if reaction is None:
        return False
    if reaction.role == "tool":  # one that names its call is a late result of an earlier call
        return reaction.tool_call_id is None and reaction.name is None
    if _TOOL_RESULT.match(reaction.content or "") or _ENDS_IN_A_COMMAND.search(text):
        return True
    # Structured output that has words for the user in it is an answer, whatever else it has.
    value = _json_in(text)
    has_answer = any(value.get(key) for key in (*ANSWER_KEYS, "message", "text"))
    return not has_answer and any(map(_CALL_KEY.search, value))


def _code_was_run(text: str, calls: list[Span], following: Span, outline: Outline) -> bool:
    """Tell code that a framework ran from code that a user asked for."""
    reaction = _reaction_to(text, following)
    if reaction is None or reaction.role == "tool" or not _CODE.search(text):
        return False
    instructions = (m.content for m in calls[0].input_messages or () if m.role == "system")
    is_only_code = text.lstrip().startswith("```") and text.rstrip().endswith("```")
    if is_only_code or any(_SAYS_CODE_IS_RUN.search(words or "") for words in instructions):
        return True
    # The user does not speak within one run of an agent. Only a transcript has turns inside one.
    before = outline.model_call_before(following.id, outline.thread_of(following)) or following
    agent = next((s for s in outline.tree.ancestors(before) if s.kind == "agent"), None)
    is_same_run = bool(agent and agent.ended_at and agent in outline.tree.ancestors(following))
    return is_same_run or bool(_CODE_RESULT.match(reaction.content or ""))


def _json_in(text: str) -> dict[str, Any]:
    """Return the object that is the whole of a reply, or the first in its list."""
    value = parse_json(text.strip().strip("`").removeprefix("json"))
    if isinstance(value, list) and value:
        value = value[0]
    return value if isinstance(value, dict) else {}


def _reaction_to(text: str, following: Span) -> Message | None:
    """Return what a prompt has after a reply, if it goes on from that reply."""
    prompt = following.input_messages or []
    if not prompt:
        return None
    # Some loops keep the whole run in one message, and add each reply and its result to it.
    if text.strip():
        _, repeated, rest = (prompt[-1].content or "").rpartition(text.strip())
        if repeated and _TOOL_RESULT.match(rest.lstrip()):
            return Message("user", rest.lstrip())
    goes_on = following.continues or any(message.role == "assistant" for message in prompt)
    return prompt[-1] if goes_on and prompt[-1].role != "assistant" else None


def _has_tool_span(outline: Outline, call: Span, following: Span | None) -> bool:
    end = outline.places[following.id] if following else None
    between = outline.tree.spans[outline.places[call.id] : end]
    return any(span.kind in TOOL_KINDS for span in between)
