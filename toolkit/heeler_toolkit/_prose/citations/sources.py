"""What an answer could cite, and which of it a citation means.

A source goes by the names in its record, such as an id, a title or a link. "[2]" means the source
that is labelled 2, and where none is numbered, the second one that the run received.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from heeler._json import as_text, parse_json
from heeler._language.text import canonical, leaves
from heeler._language.words import name_words, words
from heeler._schema.trace import AgentTrace, ToolCall
from heeler_toolkit._prose.citations.references import (
    NUMBERED_WORD,
    URL,
    Reference,
    Regulation,
    key_of,
    regulations_in,
)

KnownSources = Sequence[str] | Mapping[str, str]

_NAMING_KEY = r"(?i)(?:\w*_)?(?:id|url|uri|link|title|source|ref|path|file|file_?name)"
_PASSAGE_KEY = r"(?i)page_?content|snippet|passage|chunk|excerpt|abstract|url|link"
_SEARCH = r"search|retriev|\b(?:rag|kb|knowledge|docs?|documents?|faq|wiki\w*)\b"
_FEWEST_WORDS = 4
# The start of a passage in a longer text: "[E1]" or "Source 2:".
_LABEL = rf"(?m)^[ *#-]{{0,4}}(?:\[([\w .:#-]{{1,60}})\]|({NUMBERED_WORD}\d{{1,3}}) ?:)"
# A lookup that found nothing often repeats the name that it was given.
_NOTHING_FOUND = r"(?i)\b(?:not found|no (?:results?|match|such|documents?)|does(?: not|n't) exist)"
_LISTS_OF_HITS = ("results", "hits", "matches", "documents")
_LONGEST_NOTICE = 200


class Source(NamedTuple):
    """Something that can be cited. ``text`` is None if it was not recorded."""

    where: str
    names: Sequence[str]
    text: str | None
    span_id: str | None = None
    is_record: bool = False
    """A tool's result that is no passage of text, such as the time or an order's details."""
    metadata: Any = None


class Sources:
    """A run's documents, tool results, prompts and recorded citations.

    If ``known`` sources are given, the list is ``closed``: a citation resolves only to one of them.
    """

    def __init__(self, trace: AgentTrace, known: KnownSources | None) -> None:
        self.closed = known is not None
        texts = known if isinstance(known, Mapping) else dict.fromkeys(known or ())
        given = [Source(name, [name], text and canonical(text)) for name, text in texts.items()]
        documents = list(_documents(trace))
        results = list(_results(trace))
        system = _prompts(trace, "system")
        asked = _prompts(trace, "user")
        received = [*documents, *results]
        earlier = [c for m in trace.messages for c in m.citations if c not in trace.citations]
        cited = [
            Source("a recorded citation", list(filter(None, (c.id, c.source))), None)
            for c in (*trace.citations, *earlier)
        ]
        labelled = [part for source in (*received, *system, *asked) for part in _labelled(source)]
        self.with_text = [s for s in (*given, *received, *system, *asked) if s.text]
        self.has_evidence = any(source.text for source in (*given, *received, *labelled))
        self._by_name = _by_name([*given, *labelled, *received, *cited])
        self._allowed = _by_name(given) if self.closed else self._by_name
        # What the user asks about is not thereby a source.
        self._may_name_works = given if self.closed else [*received, *cited, *system]
        self._may_hold_links = [] if self.closed else [*received, *system, *asked]
        self._may_hold_ids = [] if self.closed else received
        # "[2]" means the second source only if no source has a number for its name.
        numbers_taken = self.closed or any(map(str.isdecimal, _by_name(labelled + documents)))
        passages = [result for result in results if not result.is_record]
        self._in_order = [] if numbers_taken else documents or passages or cited
        self._results_in_order = [] if numbers_taken or documents else results

    def __contains__(self, key: object) -> bool:
        return key in self._by_name

    def named(self, *names: str | None) -> list[Source]:
        """Return the sources with one of these names, allowed or not."""
        return [found for name in names if name for found in self._by_name.get(key_of(name), ())]

    def resolve(self, reference: Reference) -> list[Source]:
        """Return what a citation may mean. An empty list means that it is unresolved.

        A number may also match a source that ``is_record``, and the caller must confirm that match.
        """
        key = key_of(reference.name)
        if key.isdecimal() and all(source.is_record for source in self._allowed.get(key, ())):
            return [*self._at_position(key), *self._allowed.get(key, ())]
        if key in self._allowed:
            return self._by_name[key]
        if reference.work:
            return [s for s in self._may_name_works if _is_by(s, *reference.work)]
        if rule := reference.regulation or next((r for _, r in regulations_in(key)), None):
            candidates = self._regulations.get(rule.path[:2], ())
            return [source for known, source in candidates if rule.is_in(known, source.text)]
        return self._mentions.get(key, [])

    def _at_position(self, number: str) -> list[Source]:
        if len(number) > 3:
            return []
        place = slice(int(number) - 1, int(number))
        return self._in_order[place] + [s for s in self._results_in_order[place] if s.is_record]

    @cached_property
    def _regulations(self) -> dict[tuple[str, ...], list[tuple[Regulation, Source]]]:
        found: dict[tuple[str, ...], list[tuple[Regulation, Source]]] = {}
        for source in self._may_name_works:
            said = "\n".join([*source.names, "" if self.closed else source.text or ""])
            for rule in {rule for _, rule in regulations_in(said)}:
                found.setdefault(rule.path[:2], []).append((rule, source))
        return found

    @cached_property
    def _mentions(self) -> dict[str, list[Source]]:
        """Links, and ids such as ``KB-7`` or ``terms.pdf``, that stand in a source's text."""
        links = [s._replace(names=re.findall(URL, s.text or "")) for s in self._may_hold_links]
        ids = [s._replace(names=_ids_in(s.text)) for s in self._may_hold_ids if s.text]
        return _by_name([*links, *ids])


def _ids_in(text: str) -> list[str]:
    return [word for word in re.findall(r"\w++(?:[./-]\w++)*", text) if not word.isalpha()]


def _is_by(source: Source, author: str, year: str) -> bool:
    said = " ".join(leaves([source.names, source.text, source.metadata]))
    found = set(words(re.sub(r"\d+", r" \g<0> ", said)))  # as in smith2020.pdf
    return found.issuperset([*words(author), year])


def _by_name(sources: Iterable[Source]) -> dict[str, list[Source]]:
    found: dict[str, list[Source]] = {}
    for source in sources:
        for key in {key_of(name) for name in source.names}:
            found.setdefault(key, []).append(source)
    return found


def _names(fields: Any) -> list[str]:
    """Return the values of a record's naming fields, with the file's name of each path."""
    if not isinstance(fields, dict):
        return []
    names = [
        as_text(value)
        for key, value in fields.items()
        if isinstance(value, str | int) and re.fullmatch(_NAMING_KEY, str(key))
    ]
    return names + [name.rpartition("/")[2] for name in names if "/" in name and "://" not in name]


def _text(value: Any) -> str | None:
    return None if value is None else canonical("\n".join(leaves(value)))


def _documents(trace: AgentTrace) -> Iterator[Source]:
    for number, found in enumerate(trace.documents, 1):
        names = [*filter(None, [found.id]), *_names(found.metadata)]
        yield Source(
            f"document {number}",
            names,
            _text(found.content),
            found.span_id,
            metadata=found.metadata,
        )
    listed = {document.content for document in trace.documents}
    others = (text for text in trace.retrieved_context if text not in listed)
    for number, text in enumerate(others, len(trace.documents) + 1):
        yield Source(f"document {number}", [], _text(text))


def _results(trace: AgentTrace) -> Iterator[Source]:
    """Each hit of a search is a source of its own."""
    for call in (*trace.history, *trace.tool_calls):
        result = parse_json(call.output)
        if call.status != "ok" or _found_nothing(result):
            continue
        hits = _hits(result)
        for hit in hits:
            yield _result(call, hit, _names(hit))
        if hits == []:
            yield _result(call, call.output, _names(result) + _names(call.arguments))


def _result(call: ToolCall, value: Any, names: list[str]) -> Source:
    where = f"result of {call.name}"
    is_record = not _is_passage(call.name, parse_json(value))
    return Source(where, [call.name, *names], _text(value), call.span_id, is_record)


def _is_passage(tool: str, value: Any) -> bool:
    """Say whether a result is text to be cited, and no record.

    It is if it has a field such as ``snippet``, or has text that is named or that a search found. A
    ``text`` field alone says nothing, since MCP wraps every result in one.
    """
    fields = value if isinstance(value, dict) else {}
    if any(re.fullmatch(_PASSAGE_KEY, str(key)) for key in fields):
        return True
    is_search = re.search(_SEARCH, " ".join(name_words(tool))) is not None
    if ("text" in fields or "content" in fields) and (is_search or _names(fields)):
        return True
    return is_search and any(len(words(text)) >= _FEWEST_WORDS for text in leaves(value))


def _found_nothing(result: Any) -> bool:
    if (text := _text(result)) is None or len(text) >= _LONGEST_NOTICE:
        return False
    fields = result if isinstance(result, dict) else {}
    lists = [fields[key] for key in _LISTS_OF_HITS if key in fields]
    is_empty = not text or fields.get("found") is False or (lists and not any(lists))
    return bool(is_empty or fields.get("error") or re.search(_NOTHING_FOUND, text))


def _hits(result: Any) -> list[Any]:
    """Return the items of a search's result, which may be wrapped in an object, or else none."""
    if isinstance(result, dict) and not _names(result):
        lists = [value for value in result.values() if isinstance(value, list) and value]
        if len(lists) == 1 and _names(lists[0][0]):
            return lists[0]
    return result if isinstance(result, list) else []


def _prompts(trace: AgentTrace, role: str) -> list[Source]:
    said = {m.content: m.span_id for m in trace.messages if m.role == role}
    if role == "user":
        said.setdefault(trace.input, None)
    return [Source(f"{role} message", [], _text(text), span) for text, span in said.items() if text]


def _labelled(source: Source) -> Iterator[Source]:
    """Split text in which lines such as ``[E1] ...`` or ``Source 2: ...`` begin each passage."""
    parts = re.split(_LABEL, source.text or "")
    for bracketed, worded, text in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        name = bracketed or worded
        yield Source(f"{source.where}, {name}", [name], text, source.span_id)
