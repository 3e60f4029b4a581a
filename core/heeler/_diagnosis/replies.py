"""What the user was told after a call. Replies are read as English."""

import re

from heeler._diagnosis.graph import ExecutionGraph
from heeler._language.sentences import split_sentences
from heeler._language.text import canonical
from heeler._scorers.result import Evidence

_DONE = r"(?:sent|paid|made|\w{2,20}ed)"
_CLAIMS_SUCCESS = re.compile(
    r"(?i)\b(?:success(?:ful(?:ly)?)?|all set|done|confirmed|(?:i|we)(?:'ve| have)? (?:just )?"
    rf"{_DONE}|(?:is|are|was|were|been)(?: now)? {_DONE})\b|\A\W*{_DONE}\b"
)
_ADMITS_FAILURE = re.compile(
    r"(?i)n't\b|\b(?:not|no|cannot|unable|fail\w*|error|sorry|apolog\w+|unfortunately|issue"
    r"|problem|trouble|unavailable|declined|rejected|denied|timed out|however|instead|try again)\b"
)
_PLEASANTRY = re.compile(
    r"(?i)\b(?:if|should) (?:you|there|any)[^.!?,\n]{0,200}|(?:n't|not) (?:hesitate|worry|need)"
    r"|\b(?:no|without(?: any)?) (?:need|problem|worries|further|extra|additional|issue|error)\w*"
)


def claims_success(reply: str) -> bool:
    return bool(_CLAIMS_SUCCESS.search(canonical(reply))) and not _mentions_failure(reply)


def admits_failure(reply: str) -> bool:
    """Beside a claim of success, the trouble that is mentioned may be another one."""
    return _mentions_failure(reply) and not any(map(claims_success, split_sentences(reply)))


def _mentions_failure(reply: str) -> bool:
    return bool(_ADMITS_FAILURE.search(_PLEASANTRY.sub("", canonical(reply))))


def next_replies(graph: ExecutionGraph) -> list[Evidence | None]:
    """Return, for each position in the conversation, the next thing that the user was told."""
    trace = graph.trace
    replies = [Evidence("answer", trace.output, graph.answer.span_id) if trace.output else None]
    for message in reversed(trace.messages):
        spoken = message.role == "assistant" and not message.tool_calls and message.content
        replies.append(Evidence("reply", spoken, message.span_id) if spoken else replies[-1])
    return replies[::-1]
