"""Telling a tool's result from a guardrail's message, in the OpenAI Agents SDK's function spans.

The SDK gives both as the span's output, with no error and no mark, and it leaves out MCP's
``isError`` too. That is so in its own export and through every instrumentor. A guardrail's message
is text, so data is the tool's own. A short text could be either, so the call's outcome is unknown
unless the text reads as a result.
"""

import re

from heeler.plugin import Span, parse_json, parse_literal
from heeler_payloads.values import mapping, snake_case

_MAY_BE_BLOCKED = (
    "the result of {} may be the message of a tool guardrail, which the Agents SDK exports with no "
    "mark; record the run with heeler.capture(), or have the tool return a dict"
)
_NO_MCP_FLAG = (
    "the Agents SDK does not export whether an MCP tool failed, so only failures that a result "
    "plainly reports are known; record the run with heeler.capture()"
)
# A longer text is taken to be a result, and no guardrail's message.
_LONGEST_MESSAGE = 400

# Text that opens by saying that the call was stopped, such as "Tool call blocked: ...".
_PLAIN_REFUSAL = re.compile(
    r"""\W*(?:
        (?:(?:the|this|your)\ )?(?:tool(?:\ call|\ use|\ execution)?|call|action|request|operation)
        \ (?:(?:was|is|has\ been)\ )?(?:blocked|rejected|refused|denied|not\ (?:allowed|permitted))
      | (?:blocked|rejected|refused|denied|not\ (?:allowed|permitted))
          (?::|\ -|\ by\ (?:\w+\ ){0,2}(?:policy|guardrail))
      | (?:\w+\ ){0,2}guardrail(?::|\ (?:blocked|rejected|triggered|tripped|violation))
    )""",
    re.IGNORECASE | re.VERBOSE,
)
# Words that a guardrail's message is likely to have anywhere.
_REFUSAL_WORDS = re.compile(
    r"""\b(?:
        blocked|rejected|refused|denied|declined|forbidden|prohibited|restricted|disabled|guardrail
      | unauthori[sz]ed|violat\w+|sensitive|confidential|secrets?|pii|off.limits|sorry|unable
      | not\ (?:allowed|permitted|authori[sz]ed)|(?:i|we|you)\ (?:can(?:not|['\u2019]t)|may\ not)
      | access|permissions?|approval|try\ again|rephrase|^error
    )\b""",
    re.IGNORECASE | re.VERBOSE,
)
# Words that set a condition. A guardrail's message often has them, and the report of an action
# does not. They prove nothing in the result of a lookup, which may be the text of a policy.
_CONDITION_WORDS = re.compile(
    r"""\b(?:
        no|not|nothing|never|cannot|\w+n['\u2019]t|must|needs?|requires?|required|only|first|before|instead
      | please|exceeds?|above|over|too|limit|maximum|policy|approval|review|manager|supervisor|human
    )\b""",
    re.IGNORECASE | re.VERBOSE,
)
_SUCCESS_WORDS = re.compile(
    r"(?i)\b(?:ok|okay|yes|true|done|success\w*|sent|paid|set|made|saved|created|updated|added"
    r"|deleted|removed|completed?|confirmed|issued|processed|scheduled)\b"
)
_LOOKUP_VERBS = {
    "get", "search", "find", "look", "lookup", "list", "read", "fetch", "query", "retrieve",
}  # fmt: skip
# An object as Python prints it, which is data and so no message.
_PRINTED_OBJECT = re.compile(r"\w+=\S|[\w.]+\(.*\)$|<.*>$|(?:None|False)$", re.DOTALL)
_WORD = re.compile(r"[^\W\d_]+")


def infer_outcome(call: Span) -> None:
    """Leave a function span ``ok`` only if its output is taken to be the tool's own result."""
    if call.kind == "mcp":
        call.gaps["tool_errors"] = _NO_MCP_FLAG
    if call.status != "ok" or not isinstance(call.output, str):
        return
    if _PLAIN_REFUSAL.match(call.output):
        # It is no denial, since a guardrail on the output speaks after the tool has run.
        call.status = "error"
        call.error = call.output
    elif not _reads_as_result(call, call.output):
        call.status = "incomplete"
        call.gaps.setdefault("tool_errors", _MAY_BE_BLOCKED.format(call.name))


def _reads_as_result(call: Span, text: str) -> bool:
    """Say whether a text is plainly the tool's own. The surest signs are tried first."""
    value = parse_literal(parse_json(text))
    if any(flag is True and _REFUSAL_WORDS.search(key) for key, flag in mapping(value).items()):
        return False  # a guardrail may write its message as JSON
    is_data = not isinstance(value, str) or _PRINTED_OBJECT.match(text)
    words = _WORD.findall(text.lower())
    if is_data or not words or len(text) > _LONGEST_MESSAGE:
        return True
    name = _WORD.findall(snake_case(call.name))
    if _is_past_tense_of(name, words[0]):  # "Booked." from book_flight, whatever follows
        return True
    if _REFUSAL_WORDS.search(text):
        return False
    if not _LOOKUP_VERBS.isdisjoint(name):
        return True
    if _CONDITION_WORDS.search(text):
        return False
    is_value = len(words) < 4 and any(map(str.isdigit, text))
    reports_the_action = any(_is_past_tense_of(name, word) for word in words)
    return is_value or reports_the_action or bool(_SUCCESS_WORDS.search(text))


def _is_past_tense_of(verbs: list[str], word: str) -> bool:
    return word.endswith("ed") and any(word.startswith(verb[:4]) for verb in verbs)
