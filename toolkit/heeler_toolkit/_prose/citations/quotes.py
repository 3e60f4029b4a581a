"""Whether a source says what it is quoted as saying.

Only words that are attributed or cited count as a quotation, so a term or a button's name in
quotation marks does not. A quotation that drops the "not" before it is a mismatch too.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from heeler._language.words import negates, sense_words
from heeler._results.result import Evidence
from heeler._schema.spans import Citation
from heeler._text import quote
from heeler_toolkit._prose.citations.reading import (
    QUOTED,
    CitedReply,
    Sentence,
    Tally,
    split_cited,
)
from heeler_toolkit._prose.citations.references import references_in
from heeler_toolkit._prose.citations.sources import Source
from heeler_toolkit._prose.citations.wording import IndexedText, Tokens, pieces_of, tokens

_ATTRIBUTION = (
    r"(?i)\b(?:according to|says|said|states|stated|reads|writes|wrote|notes|quoted?|quoting"
    r"|provides|specifies|requires|explains|warns|concludes|defines|puts it|in the words of"
    r"|(?<=s )(?:say|state))\b"
)
_FORBIDS = r"(?i)\b(?:prohibit|forb[ia]d|ban(?:s|ned)?\b|exclud|rules? out|against|avoid|den[iy])"
# The name of a button, as in: click "Save and close".
_CONTROL = rf"(?i)\b(?:click|press|tap|select|choose)(?: on)?(?: the)? (?:{QUOTED})"
_TAG = r"</?[a-z][^<>]{0,500}>"
_MAY_DENY = "the source has the words, but the rest of its sentence may deny them"
_FEWEST_WORDS = 3  # fewer are a name or a term
_LONGEST_TITLE = 12
_MOST_EXPLAINED = 5


class _Quotation(NamedTuple):
    text: str
    cited: Sequence[Source]
    """The sources that it is attributed to. If this is empty, any source will do."""
    has_own_negation: bool = True
    """The answer's own words around it negate, and so may stand for the source's negation."""


def check_quotes(answer: CitedReply) -> Tally:
    why = answer.missing or "the text of its source was not recorded; known_sources can give it"
    found = Tally(why)
    everything = answer.sources.with_text
    indexed = cache(IndexedText)

    def source_holding(pieces: list[Tokens], sources: Sequence[Source]) -> Source | None:
        return next((s for s in sources if s.text and indexed(s.text).holds(pieces)), None)

    for text, cited, has_own_negation in _quotations(answer):
        pieces = pieces_of(_without_markers(text, answer))
        readable = [source for source in cited if source.text]
        was_retrieved_unseen = any(source.text is None and source.span_id for source in cited)
        may_lack_its_source = cited or answer.missing or not answer.sources.has_evidence
        unread = was_retrieved_unseen or (not readable and may_lack_its_source)
        source = source_holding(pieces, readable or everything) if pieces else None
        if source:
            if not has_own_negation and indexed(source.text).follows_a_negation(pieces[0]):
                problem = f"{quote(text)} leaves out the negation before it in {source.where}"
                found.faults.append(answer.reply.evidence(problem))
            elif not has_own_negation and indexed(source.text).is_in_a_denial(pieces):
                found.why_in_doubt = _MAY_DENY
                found.doubts.append(answer.reply.evidence(f"{quote(text)} in {source.where}"))
            else:
                found.sound.append(Evidence(source.where, quote(text), source.span_id))
        elif unread or not pieces:
            found.doubts.append(answer.reply.evidence(quote(text)))
        elif source := source_holding(pieces, everything):
            problem = f"{quote(text)} is in {source.where}, not in {readable[0].where}"
            found.faults.append(answer.reply.evidence(problem))
        else:
            explain = len(found.faults) < _MOST_EXPLAINED
            problem = _describe_mismatch(text, readable or everything) if explain else quote(text)
            found.faults.append(answer.reply.evidence(problem))
    return found


def _without_markers(text: str, answer: CitedReply) -> str:
    """Replace each citation inside a quotation with an ellipsis, since no source has it."""

    def blanked(brackets: re.Match[str]) -> str:
        return " ... " if references_in(brackets[0], answer.sources, ()) else brackets[0]

    return re.sub(r"\[[^\[\]]{1,200}\]", blanked, text)


def _describe_mismatch(text: str, sources: Sequence[Source]) -> str:
    """Show the source's nearest sentence, if one has at least half of the quotation's words."""
    words = set(tokens(text))
    shared, where, said = max(
        (len(words.intersection(tokens(sentence))), source.where, sentence)
        for source in sources
        for sentence in [part.text for part in split_cited(source.text or "")] or [""]
    )
    if 2 * shared < len(words):
        return f"{quote(text)} is not in {sources[0].where if len(sources) == 1 else 'any source'}"
    return f"{quote(text)}, but {where} has {quote(said)}"


def _quotations(answer: CitedReply) -> Iterator[_Quotation]:
    for citation in answer.recorded:
        if citation.quote and citation.quote.strip():
            yield _Quotation(citation.quote, _recorded_source(citation, answer))
    for sentence in answer.sentences:
        lead = sentence.introduction
        references = sentence.references or (lead.references if lead else [])
        is_cited = any(not reference.is_doubtful for reference in references)
        if is_cited or _has_attribution(sentence) or (lead and _has_attribution(lead)):
            quoted = [text for text in _quoted_texts(sentence) if _is_more_than_a_term(text)]
            if not quoted:
                continue
            cited = [source for reference in references for source in answer.resolve(reference)]
            own_words = re.sub(QUOTED, " ", f"{lead.words if lead else ''} {sentence.words}")
            yield from (_Quotation(text, cited, _denies(own_words)) for text in quoted)


def _denies(text: str) -> bool:
    """Say whether a text negates, if only by a word such as "prohibits" or "unable"."""
    return negates(text) or "not" in sense_words(text) or bool(re.search(_FORBIDS, text))


def _has_attribution(sentence: Sentence) -> bool:
    return bool(re.search(_ATTRIBUTION, re.sub(QUOTED, "", sentence.words)))


def _quoted_texts(sentence: Sentence) -> list[str]:
    text = re.sub(_CONTROL, "", re.sub(_TAG, "", sentence.text))
    marked = [match[0][1:-1] for match in re.finditer(QUOTED, text)]
    block = sentence.words.lstrip("> ")
    is_credit = block.startswith(("—", "--"))
    return marked or ([block] if sentence.in_block_quote and not is_credit else [])


def _is_more_than_a_term(text: str) -> bool:
    return len(tokens(text)) >= _FEWEST_WORDS or any(map(str.isdecimal, text))


def _recorded_source(citation: Citation, answer: CitedReply) -> list[Source]:
    """Return the sources that a provider's citation quotes.

    Its ``source`` is usually a name, but some recorders put the source's whole text there.
    """
    named = answer.sources.named(citation.id, citation.source)
    if any(source.text for source in named):
        return named
    words = tokens(citation.source or "")
    quoted = set(tokens(citation.quote or ""))
    is_text = " " in (citation.source or "") and (
        len(words) > _LONGEST_TITLE
        or (citation.source or "").endswith(".")
        or 2 * len(quoted.intersection(words)) > len(quoted)
    )
    if is_text:
        return [Source("its source", [], citation.source)]
    return [source for source in named if source.span_id]  # retrieved, with no text recorded
