"""Pairing requests with replies that were logged apart, as in the two files of a batch."""

from collections.abc import Iterable, Iterator

from heeler_openai._items import is_by_model
from heeler_openai._logged import Entry, Logged
from heeler_openai._messages import label

_REQUEST_KEYS = ("request_id", "requestId", "correlation_id")


def paired(entries: Iterable[Entry], *, several_files: bool) -> Iterator[Entry]:
    """Yield each entry, or one for both halves where it is certain that they belong together."""
    return _by_place(_by_request_id(_by_custom_id(entries, several_files=several_files)))


def _by_custom_id(entries: Iterable[Entry], *, several_files: bool) -> Iterator[Entry]:
    """Batches reuse ids, so only at the end is it known that an id names one request."""
    halves: dict[str, list[Entry]] = {}
    for entry in entries:
        logged, key = entry.logged, label(entry.logged.fields, "custom_id")
        may_meet = several_files or key in halves
        if key and ((_is_reply(logged) and may_meet) or _is_batch_request(logged)):
            halves.setdefault(key, []).append(entry)
        else:
            yield entry
    for alike in halves.values():
        alike.sort(key=lambda entry: _is_reply(entry.logged))
        is_pair = [_is_reply(entry.logged) for entry in alike] == [False, True]
        yield from [_joined(*alike)] if is_pair else alike


def _by_request_id(entries: Iterable[Entry]) -> Iterator[Entry]:
    asked: dict[str, Entry] = {}
    for entry in entries:
        key = label(entry.logged.fields, *_REQUEST_KEYS)
        if key and _is_request(entry.logged):
            if key in asked:
                yield asked.pop(key)
            asked[key] = entry
        elif key and key in asked and _is_reply(entry.logged):
            yield _joined(asked.pop(key), entry)
        else:
            yield entry
    yield from asked.values()


def _by_place(entries: Iterable[Entry]) -> Iterator[Entry]:
    """A reply answers the request on the line before it, unless others are still unanswered."""
    held: Entry | None = None
    file, unanswered = None, 0
    for entry in entries:
        if entry.record.file is not file:
            file, unanswered = entry.record.file, 0
        has_id = label(entry.logged.fields, "custom_id", *_REQUEST_KEYS)
        is_reply = _is_reply(entry.logged) and not has_id
        if held and is_reply and unanswered == 1:
            entry = _joined(held, entry)
        elif held:
            yield held
        # A transcript may end on the user's words too, but only a request must name a model.
        is_request = "model" in entry.logged.fields and _is_request(entry.logged)
        held = entry if is_request and not has_id else None
        unanswered = max(unanswered + (held is not None) - is_reply, 0)
        if held is None:
            yield entry
    if held:
        yield held


def _is_batch_request(logged: Logged) -> bool:
    return "url" in logged.fields and bool(logged.messages) and not logged.replies


def _is_request(logged: Logged) -> bool:
    answered = logged.replies or logged.reply_unread or logged.fields.get("error")
    return bool(logged.messages) and not answered and not is_by_model(logged.messages[-1])


def _is_reply(logged: Logged) -> bool:
    return not logged.messages


def _joined(request: Entry, reply: Entry) -> Entry:
    asked, answered = request.logged, reply.logged
    fields = asked.fields | {key: value for key, value in answered.fields.items() if value}
    logged = Logged(asked.messages, answered.replies, fields, asked.unread or answered.unread)
    return Entry(logged, reply.record, request.id, request.whole and reply.whole)
