"""What the user was told after a call. Replies are read as English."""

from heeler._language.sentences import split_sentences
from heeler._scorers.evidence import Passage, answer_of, message_at
from heeler_toolkit._diagnosis.graph import ExecutionGraph
from heeler_toolkit._prose.english.reported import mentions_trouble, reported_actions


def claims_success(reply: str) -> bool:
    return any(reported_actions(reply)) and not mentions_trouble(reply)


def admits_failure(reply: str) -> bool:
    """Beside a claim of success, the trouble that is mentioned may be another one."""
    return mentions_trouble(reply) and not any(map(claims_success, split_sentences(reply)))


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
