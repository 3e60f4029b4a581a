"""Whether a source says what it is quoted as saying."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from heeler._language.words import negates, sense_words
from heeler._results.result import Evidence
from heeler._schema.spans import Citation
from heeler._text import quote
from heeler_toolkit._prose.citations.reading import QUOTED, Findings, Reading, Sentence, split
from heeler_toolkit._prose.citations.references import references_in
from heeler_toolkit._prose.citations.sources import Source
from heeler_toolkit._prose.citations.wording import IndexedText, Words, pieces_of, tokens

_ATTRIBUTION = (
    r"(?i)\b(?:according to|says|said|states|stated|reads|writes|wrote|notes|quoted?|quoting"
    r"|provides|specifies|requires|explains|warns|concludes|defines|puts it|in the words of"
    r"|(?<=s )(?:say|state))\b"
)
_FORBIDS = r"(?i)\b(?:prohibit|forb[ia]d|ban(?:s|ned)?\b|exclud|rules? out|against|avoid|den[iy])"
_CONTROL = rf"(?i)\b(?:click|press|tap|select|choose)(?: on)?(?: the)? (?:{QUOTED})"
_TAG = r"</?[a-z][^<>]{0,500}>"
_MAY_DENY = "the source has the words, but the rest of its sentence may deny them"
_FEWEST_WORDS = 3  # fewer are a name or a term
_LONGEST_TITLE = 12
_MOST_EXPLAINED = 5


class _Quotation(NamedTuple):
    text: str
    cited: Sequence[Source]
    """What it is attributed to. If nothing in particular, any source will do."""
    is_denied: bool = True
    """False if the answer's own words around it have no negation."""


def check_quotes(reading: Reading) -> Findings:
    why = reading.missing or "the text of its source was not recorded; known_sources can give it"
    found = Findings([], [], [], why)
    everything = reading.sources.with_text
    indexed = cache(IndexedText)

    def holder(pieces: list[Words], sources: Sequence[Source]) -> Source | None:
        return next((s for s in sources if s.text and indexed(s.text).holds(pieces)), None)

    for text, cited, is_denied in _quotations(reading):
        pieces = pieces_of(_without_markers(text, reading))
        readable = [source for source in cited if source.text]
        unread = any(source.text is None and source.span_id for source in cited) or (
            not readable and (cited or reading.missing or not reading.sources.has_evidence)
        )
        if source := pieces and holder(pieces, readable or everything):
            if not is_denied and indexed(source.text).follows_a_negation(pieces[0]):
                problem = f"{quote(text)} leaves out the negation before it in {source.where}"
                found.faults.append(reading.reply.evidence(problem))
            elif not is_denied and indexed(source.text).is_in_a_denial(pieces):
                found = found._replace(why_in_doubt=_MAY_DENY)
                found.doubts.append(reading.reply.evidence(f"{quote(text)} in {source.where}"))
            else:
                found.sound.append(Evidence(source.where, quote(text), source.span_id))
        elif unread or not pieces:
            found.doubts.append(reading.reply.evidence(quote(text)))
        elif source := holder(pieces, everything):
            problem = f"{quote(text)} is in {source.where}, not in {readable[0].where}"
            found.faults.append(reading.reply.evidence(problem))
        else:
            explain = len(found.faults) < _MOST_EXPLAINED
            problem = _nearest(text, readable or everything) if explain else quote(text)
            found.faults.append(reading.reply.evidence(problem))
    return found


def _without_markers(text: str, reading: Reading) -> str:
    """A citation inside the quotation marks is no part of what is quoted."""

    def blanked(brackets: re.Match[str]) -> str:
        return " ... " if references_in(brackets[0], reading.sources, ()) else brackets[0]

    return re.sub(r"\[[^\[\]]{1,200}\]", blanked, text)


def _nearest(text: str, sources: Sequence[Source]) -> str:
    words = set(tokens(text))
    shared, where, said = max(
        (len(words.intersection(tokens(sentence))), source.where, sentence)
        for source in sources
        for sentence in [part.text for part in split(source.text or "")] or [""]
    )
    if 2 * shared < len(words):
        return f"{quote(text)} is not in {sources[0].where if len(sources) == 1 else 'any source'}"
    return f"{quote(text)}, but {where} has {quote(said)}"


def _quotations(reading: Reading) -> Iterator[_Quotation]:
    for citation in reading.recorded:
        if citation.quote and citation.quote.strip():
            yield _Quotation(citation.quote, _recorded_source(citation, reading))
    for sentence in reading.sentences:
        lead = sentence.introduction
        references = sentence.references or (lead.references if lead else [])
        is_cited = any(not reference.is_doubtful for reference in references)
        if is_cited or _attributes(sentence) or (lead and _attributes(lead)):
            quoted = [text for text in _quoted(sentence) if _is_passage(text)]
            cited = (
                [s for reference in references for s in reading.resolve(reference)]
                if quoted
                else []
            )
            own_words = re.sub(QUOTED, " ", f"{lead.words if lead else ''} {sentence.words}")
            yield from (_Quotation(text, cited, _denies(own_words)) for text in quoted)


def _denies(text: str) -> bool:
    """The answer may put the source's "not" in its own way, as "prohibits" or "unable"."""
    return negates(text) or "not" in sense_words(text) or bool(re.search(_FORBIDS, text))


def _attributes(sentence: Sentence) -> bool:
    return bool(re.search(_ATTRIBUTION, re.sub(QUOTED, "", sentence.words)))


def _quoted(sentence: Sentence) -> list[str]:
    text = re.sub(_CONTROL, "", re.sub(_TAG, "", sentence.text))
    marked = [match[0][1:-1] for match in re.finditer(QUOTED, text)]
    block = sentence.words.lstrip("> ")
    is_credit = block.startswith(("—", "--"))
    return marked or ([block] if sentence.in_block_quote and not is_credit else [])


def _is_passage(text: str) -> bool:
    return len(tokens(text)) >= _FEWEST_WORDS or any(map(str.isdecimal, text))


def _recorded_source(citation: Citation, reading: Reading) -> list[Source]:
    """A citation's ``source`` is a name as a rule, but some writers put the source's text there."""
    named = reading.sources.named(citation.id, citation.source)
    if any(source.text for source in named):
        return named
    words, quoted = tokens(citation.source or ""), set(tokens(citation.quote or ""))
    is_text = " " in (citation.source or "") and (
        len(words) > _LONGEST_TITLE
        or (citation.source or "").endswith(".")
        or 2 * len(quoted.intersection(words)) > len(quoted)
    )
    if is_text:
        return [Source("its source", [], citation.source)]
    return [source for source in named if source.span_id]  # retrieved, with no text recorded
