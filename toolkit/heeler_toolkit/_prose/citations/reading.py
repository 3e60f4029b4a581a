"""A reply as sentences, each with the citations that it carries, and what those lead to.

The three citation checks start from this. Code and footnotes are taken out first: ``items[1]`` is
no citation, and a footnote's year is no claim.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from heeler._language.text import canonical
from heeler._language.words import sense_words, stems, words
from heeler._results.evidence import TraceText
from heeler._results.result import Evidence
from heeler._schema.spans import Citation
from heeler._schema.trace import AgentTrace
from heeler_toolkit._prose.citations.references import Reference, key_of, references_in
from heeler_toolkit._prose.citations.sources import Source, Sources
from heeler_toolkit._prose.citations.wording import tokens
from heeler_toolkit._prose.declining import without_declining
from heeler_toolkit._prose.sentences import sentence_ends

# Text in double, German, French, Japanese or single quotation marks. An inch mark or an apostrophe
# opens none.
QUOTED = (
    r'(?<![A-Za-z\d])"(?! )(?:[^"\n]++"|(?:[^"\n]|\n(?!\n))++(?<!\s)"(?!\w))'
    r'|„[^„"\n]++"|«[^«»\n]++»|「[^「」\n]++」'
    r"|(?<![^\s(])'(?![ \d])(?:[^'\n]|(?<=\w)'(?=\w))++'"
)
LIST_MARK = r"(?:[-*+•]|\(?\d{1,2}[.)]) "
_CODE = r"(?s)```.*?```|`[^`\n]+`"
_AMOUNT_AS_CODE = r"`([$€£¥]\d[\d,.]*+|\d[\d,.]*+ ?%)`"
# A line such as "[1]: Refund policy".
_FOOTNOTE = r"(?m)^[ *-]{0,4}\[\^?(\w{1,8})\]:? +(\S.*)"
_NOTES_BEGIN = r"(?im)^[#* ]{0,6}(?:sources?|references?|citations?|(?:foot)?notes)[*: ]{0,6}$"
_GOES_ON = r'[a-z]+ .*[."]$'  # as in '[1] says that it is so.'
_LISTED_NOTE = r"(?m)^ {0,4}(\d{1,3})[.)] +(\S.*)"


@dataclass
class Tally:
    """The evidence for each thing that a check looked at: sound, faulty or in doubt."""

    why_in_doubt: str = ""
    sound: list[Evidence] = field(default_factory=list)
    faults: list[Evidence] = field(default_factory=list)
    doubts: list[Evidence] = field(default_factory=list)


class Sentence(NamedTuple):
    text: str
    words: str
    """The text without its citations."""
    references: list[Reference]
    introduction: "Sentence | None"
    """The line that ends in a colon, if this is an item or a quotation under one."""
    in_block_quote: bool
    line: int


class CitedReply:
    """One reply, with its sentences and citations, and the sources of its run."""

    def __init__(
        self,
        trace: AgentTrace,
        reply: TraceText,
        sources: Sources,
        citation_patterns: Sequence[str | re.Pattern[str]] | None,
    ) -> None:
        self.trace = trace
        self.reply = reply
        self.sources = sources
        self._patterns = citation_patterns or ()
        self._notes: dict[str, str] = {}
        text = self._without_notes(_without_code(reply.text))
        self.references = references_in(text, self.sources, self._patterns)
        self.sentences = split_cited(text, self.references)
        self._resolved: dict[str, list[Source]] = {}

    @property
    def recorded(self) -> Sequence[Citation]:
        """The citations that the provider recorded for this reply."""
        position = self.reply.location.position if self.reply.location else None
        return self.trace.citations if position is None else self.trace.messages[position].citations

    @property
    def missing(self) -> str | None:
        """Why the run may have had sources that the trace does not show."""
        return self.trace.gaps.get("results") or self.trace.gaps.get("steps")

    def resolve(self, reference: Reference) -> list[Source]:
        """Return the sources that a citation means. If it has a footnote, the footnote decides."""
        name = reference.name
        if name not in self._resolved:
            note = self._notes.get(key_of(name))
            found = self._named_in(note) if note else None
            if found is None:
                found = self.sources.resolve(reference)
                if key_of(name).isdecimal():
                    found = [source for source in found if self._is_meant(name, note, source)]
            self._resolved[name] = found
        return self._resolved[name]

    def _is_meant(self, number: str, note: str | None, source: Source) -> bool:
        """Say whether a citation such as "[2]" means this source, and has not matched by chance.

        Its footnote must describe the source. With no footnote, a record such as an order's details
        counts only if the citing sentences draw on it.
        """
        if note:
            return _may_describe(note, source)
        return not source.is_record or _draws_on(self._text_citing(number), source)

    def _text_citing(self, name: str) -> str:
        """Return the sentences that carry a citation, with the lists that they introduce."""
        return " ".join(
            sentence.words
            for sentence in self.sentences
            for carrier in (sentence, sentence.introduction)
            if carrier and any(reference.name == name for reference in carrier.references)
        )

    def _named_in(self, note: str) -> list[Source] | None:
        """Return the sources that a footnote names, or None if it only describes one."""
        inner = [r for r in references_in(note, self.sources, self._patterns) if not r.work]
        if inner:
            found = [self.sources.resolve(reference) for reference in inner]
            return [source for sources in found for source in sources] if all(found) else []
        names = [part.strip(' ."*_') for part in (note, *re.split(r"[,;:(]| - ", note))]
        found = [self.sources.resolve(Reference(n, 0, 0)) for n in names if not n.isdecimal()]
        return next(filter(None, found), None)

    def _without_notes(self, text: str) -> str:
        """Move the footnotes from the text to ``_notes``: their years and titles are no claims."""

        def take(note: re.Match[str]) -> str:
            if first_use[note[1]] >= note.start() or re.match(_GOES_ON, note[2]):
                return note[0]  # a line that opens with a citation
            self._notes[key_of(note[1])] = note[2]
            return ""

        if heading := re.search(_NOTES_BEGIN, text):
            text = text[: heading.end()] + re.sub(_LISTED_NOTE, r"[\1] \2", text[heading.end() :])
        markers = reversed(list(re.finditer(r"[\[,] ?\^?(\w{1,8})(?=[\],])", text)))
        first_use = {marker[1]: marker.start() for marker in markers}
        return re.sub(_FOOTNOTE, take, text)


def split_cited(text: str, references: Sequence[Reference] = ()) -> list[Sentence]:
    """Split a text into sentences, and give each its share of the references, which are in order.

    A reference that follows a full stop belongs to the words before it.
    """
    characters = list(text.replace("\0", " "))
    for reference in references:
        characters[reference.start : reference.end] = "\0" * (reference.end - reference.start)
    blanked = "".join(characters)
    starts = [reference.start for reference in references]
    sentences = []
    introduction = None
    in_block_quote = False
    line = 0
    for start, end in pairwise([0, *_sentence_ends(blanked)]):
        opens_a_line = start == 0 or text[start - 1] == "\n"
        if opens_a_line:
            line += 1
        written = text[start:end].strip()
        if not written:
            continue
        if opens_a_line:
            in_block_quote = written.startswith(">")
            if not re.match(f'[>"]|{LIST_MARK}', written):
                introduction = None
        inside = references[bisect_left(starts, start) : bisect_left(starts, end)]
        own = _not_denied(inside, written)
        uncited = re.sub(r"\0+", " ", blanked[start:end]).strip()
        sentence = Sentence(written, uncited, own, introduction, in_block_quote, line)
        sentences.append(sentence)
        if written.rstrip("*").endswith(":") and introduction is None:
            introduction = sentence
    return _with_later_citations(sentences)


def _without_code(answer: str) -> str:
    """Drop code, where ``items[1]`` is no citation and 404 no claim."""
    text = re.sub(_AMOUNT_AS_CODE, r"\1", canonical(answer))
    return re.sub(_CODE, lambda code: "…" if "\n" not in code[0] else "\n", text)


def _with_later_citations(sentences: list[Sentence]) -> list[Sentence]:
    """Give an uncited sentence the citations that follow it.

    Those are a citation alone on the next line, or one later in the same block quote.
    """
    for index in range(len(sentences) - 1, 0, -1):
        before = sentences[index - 1]
        sentence = sentences[index]
        is_bare = not re.search(r"\w", sentence.words) and not re.match(LIST_MARK, sentence.text)
        is_adjacent = sentence.line - before.line <= 1
        same_quote = is_adjacent and before.in_block_quote and sentence.in_block_quote
        if not before.references and (is_bare or same_quote):
            sentences[index - 1] = before._replace(references=sentence.references)
    return sentences


def _not_denied(references: Sequence[Reference], sentence: str) -> list[Reference]:
    """Drop the regulations that a sentence names only to decline, as in "I cannot find …"."""
    rules = {reference.name for reference in references if reference.regulation}
    said = without_declining(sentence) if rules else ""
    denied = {name for name in rules if name not in said}
    return [reference for reference in references if reference.name not in denied]


def _sentence_ends(blanked: str) -> Iterator[int]:
    # No sentence ends inside a quotation, so all but its last two characters become letters.
    closed = re.sub(QUOTED, lambda m: "q" * (len(m[0]) - 2) + m[0][-2:], blanked)
    # In doubt a sentence ends, so that one citation never covers two claims.
    return sentence_ends(closed, whole_names=False)


def _draws_on(said: str, source: Source) -> bool:
    """Say whether a text has one of a source's figures, or two of its words, or its only one."""
    text = source.text or ""
    figures = {token for token in tokens(said) if token[-1].isdecimal()}
    offered = stems(sense_words(text))
    shared = offered & stems(sense_words(said))
    return not figures.isdisjoint(tokens(text)) or len(shared) >= min(2, len(offered) or 1)


def _may_describe(note: str, source: Source) -> bool:
    """Say whether a footnote shares a word with a source. It need not give the exact title."""
    if source.text is None:
        return True
    described = stems(word for word in words(note) if len(word) > 3)
    said = " ".join([source.where, *source.names, source.text])
    return not described or not described.isdisjoint(stems(words(said)))
