"""What the user was told after a call. Replies are read as English."""

import re

from heeler._diagnosis.graph import ExecutionGraph
from heeler._language.sentences import split_sentences
from heeler._language.text import canonical
from heeler._scorers.evidence import Passage, answer_of, message_at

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


def next_replies(graph: ExecutionGraph) -> list[Passage | None]:
    """Return, for each position in the conversation, the next thing that the user was told."""
    trace = graph.trace
    answer = answer_of(trace)._replace(span_id=graph.answer.span_id) if trace.output else None
    replies = [answer]
    is_last = True
    for position, message in reversed(list(enumerate(trace.messages))):
        if message.role != "assistant" or message.tool_calls or not message.content:
            replies.append(replies[-1])
            continue
        is_the_answer = is_last and message.content == trace.output
        replies.append(answer if is_the_answer else message_at(trace, position))
        is_last = False
    return replies[::-1]
