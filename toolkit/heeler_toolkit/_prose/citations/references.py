"""The citations that a text makes: markers, links, citation spans, authors and regulations.

Brackets hold many things that cite nothing, so their words count only if they look like an id or
name a known source. A regulation is read into its parts, so that "21 CFR 820.30" and "21 C.F.R. §
820.30" are the same.
"""

import re
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from heeler._language.text import normalise
from heeler._patterns import UserPattern
from heeler_toolkit._prose.english import lexicon

# Markers, links and authors.
URL = r"(?:https?://|\bwww\.)(?:[^\s<>\"'`()\[\]\\]|\([^\s()]{1,80}\))++"
NUMBERED_WORD = r"(?i:(?:source|passage|document|doc|ref|reference)s? ?#?)"
_FILE = r"[\w./-]{1,80}\.(?:md|pdf|txt|html?|docx?)"
_LINK = rf"\[[^\[\]\n]{{0,200}}\]\((?P<target>{URL}|{_FILE})\)|{URL}"
_BRACKETS = r"\[(?P<square>[^\[\]\n]{1,200})\]|【(?P<wide>[^【】\n]{1,80})】"
_LABELLED = r"(?i)\((?:sources?|ref): ?(?P<names>[^()\n]{1,200})\)"
_IN_WORDS = (
    rf"\b{NUMBERED_WORD}(?P<numbers>\d{{1,2}}(?:(?:,? and|,| &) \d{{1,2}}){{0,9}})\b(?![.,]\d)"
)
_NOT_A_SURNAME = "|".join(f"{lexicon.MONTHS} {lexicon.WEEKDAYS}".split())
_SURNAME = rf"(?!(?i:{_NOT_A_SURNAME})\b)[A-ZÀ-Þ][^\W\d_][\w'-]{{0,30}}"
_YEAR = r"(?P<year>(?:19|20)\d\d)[a-z]?"
_AUTHOR_AND_YEAR = (
    rf"\b(?P<author>{_SURNAME}) et al\.?,? \(?{_YEAR}\b\)?",
    rf"(?:(?<=\()|(?<=; ))(?P<author>{_SURNAME})(?: (?:&|and) {_SURNAME})?, "
    rf"{_YEAR}(?=[);]|, pp?\.)",
)
_ID = rf"[1-9]\d{{0,2}}|[A-Za-z][\w.:#/-]{{0,60}}\d|{_FILE}"
# An id with a description after it, as in "KB-7: Refunds".
_DESCRIBED_ID = r"([A-Za-z][\w-]{0,60}\d)(?:: |†)"
_PLACE_IN_SOURCE = r"(?i)pp?\.|§|(?:page|section|table|figure|chapter|paragraph|clause|line)s?\b"
_NO_SOURCE = r"(?i)none|unknown|n/a|needed|missing"
_SPAN_TAG = r"<(/?)(?i:span)\b[^<>]{0,500}>"

# The names of regulations and standards.
_SECTION = r"(?:§§?|parts?|pt\.|sections?|sec\.)"
_PARAGRAPHS = r"(?P<detail>(?:\([a-z\d]{1,4}\)){0,6})"
_CFR = r"(?:C\.? ?F\.? ?R\.?|Code of Federal Regulations)"
_USC = r"(?:U\.? ?S\.? ?C(?:ode|\.?A)?\.?|United States Code)"
_TITLE = r"\b(?:title )?(?P<scope>\d{1,2})(?:,| of the)? ?"
_EU = r"(?P<law>(?:EU[ -]?)?(?:MDR|IVDR)\b|Regulation \(EU\) (?:No\.? )?2017/74[56])"
_EU_PART = r"(?P<part>art(?:icle|\.)?|annex) ?(?P<number>\d{1,3}[a-z]?|[IVX]{1,5})\b"
# ISO 8601 and its like name a format, not a source.
_FORMATS = r"(?!(?:639|3166|4217|8601|8859)\b)"
_REGULATION_SPELLINGS = (
    ("cfr", rf"{_TITLE}{_CFR},? ?{_SECTION}? ?(?P<number>\d++(?:\.\d++[a-z]?)?){_PARAGRAPHS}"),
    ("usc", rf"{_TITLE}{_USC},? ?{_SECTION}? ?(?P<number>\d++[a-z]{{0,3}}(?:-\d+)?){_PARAGRAPHS}"),
    ("eu", rf"\b{_EU}(?: \(?(?:EU\) )?2017/74[56]\)?)?,? {_EU_PART}{_PARAGRAPHS}"),
    ("eu", rf"\b{_EU_PART}{_PARAGRAPHS},? (?:of )?(?:the )?{_EU}"),
    (
        "standard",
        rf"\b(?P<law>ISO|IEC)(?:[/ ](?:ISO|IEC|IEEE|T[RS])){{0,2}}[ -]?{_FORMATS}"
        r"(?P<number>\d{3,5}(?:-\d{1,2}\b){0,3})(?!\d)(?:(?: ?: ?|-)(?P<scope>(?:19|20)\d\d))?"
        r"(?:,? (?:clause|section|§) ?(?P<detail>\d{1,2}(?:\.\d{1,2}){0,4}))?",
    ),
    ("cfr", rf"§ ?(?P<number>\d{{2,4}}\.\d{{1,4}}[a-z]?)\b{_PARAGRAPHS}"),
)


class Regulation(NamedTuple):
    """``scope`` is a code's title or a standard's year; ``details`` are paragraphs or a clause."""

    path: tuple[str, ...]
    scope: str | None
    details: tuple[str, ...]

    def is_in(self, known: "Regulation", text: str | None) -> bool:
        """Say whether a source on the regulation ``known``, with this text, covers this citation.

        A source on 21 CFR 820.30 covers a citation of part 820. A source on part 820 does not cover
        a citation of 820.30, since that section may be invented.
        """
        if known.path[: len(self.path)] != self.path:
            return False
        if self.scope and known.scope and self.scope != known.scope:
            return False
        shared = min(len(self.details), len(known.details))
        if text is None:
            return self.details[:shared] == known.details[:shared]
        return all(detail in known.details or detail in text for detail in self.details)


class Reference(NamedTuple):
    """One citation. It covers the text from ``start`` to ``end``."""

    name: str
    start: int
    end: int
    regulation: Regulation | None = None
    work: tuple[str, str] | None = None
    """Its first author and its year, if it is cited by those."""

    @property
    def is_doubtful(self) -> bool:
        """Say whether it may be no citation: "(Smith, 2020)" looks like "(Paris, 2024)"."""
        return self.work is not None and " et al" not in self.name


def references_in(
    text: str, known: Container[str], patterns: Sequence[str | re.Pattern[str]]
) -> list[Reference]:
    """List a text's citations in order. ``known`` names count as citations between brackets."""
    found = list(_citation_spans(text))
    taken = bytearray(len(text))
    for reference in found:
        _mark_as_taken(taken, reference)
    for group in _candidates(text, known, patterns):
        if group and taken.find(1, group[0].start, group[0].end) < 0:
            _mark_as_taken(taken, group[0])
            found += group
    # A span's id is one citation, and what it wraps may name a regulation besides.
    found += [Reference(m[0], *m.span(), rule) for m, rule in regulations_in(_without_links(text))]
    return sorted(found, key=lambda reference: reference.start)


def key_of(name: str) -> str:
    """Spell a source's name so that "[Doc 2]" is "2", and a link is the page that it opens."""
    key = normalise(name).strip("[]^ ")
    if key.startswith(("http://", "https://", "www.")):
        key = re.sub(r"^(?:https?://)?(?:www\.)?|[?&]utm_\w+=[^&#]*|#.*", "", key)
        return key.rstrip(".,;:!?*").rstrip("/")
    return re.sub(rf"^{NUMBERED_WORD}(?=\d+$)", "", key)


def regulations_in(text: str) -> Iterator[tuple[re.Match[str], Regulation]]:
    """Yield each regulation or standard that a text names, under the first spelling that fits."""
    taken: set[int] = set()
    for family, spelling in _REGULATION_SPELLINGS:
        for match in re.finditer(spelling, text, re.IGNORECASE):
            if match.start("number") not in taken:
                taken.add(match.start("number"))
                yield match, _regulation(family, match)


def _regulation(family: str, match: re.Match[str]) -> Regulation:
    found = {name: value.lower() for name, value in match.groupdict("").items()}
    path = [family]
    if family == "eu":
        in_vitro = found["law"].endswith(("ivdr", "746"))
        path = ["ivdr" if in_vitro else "mdr", found["part"][:3]]
    elif family == "standard":
        path = [found["law"]]
    path += re.split(r"[.-]", found["number"])
    details = re.findall(r"\(\w+\)|[\d.]+", match["detail"] or "")
    return Regulation(tuple(path), found.get("scope") or None, tuple(details))


def _mark_as_taken(taken: bytearray, reference: Reference) -> None:
    taken[reference.start : reference.end] = b"\1" * (reference.end - reference.start)


def _without_links(text: str) -> str:
    return re.sub(rf"{URL}|{_SPAN_TAG}", lambda match: " " * len(match[0]), text)


def _candidates(
    text: str, known: Container[str], patterns: Sequence[str | re.Pattern[str]]
) -> Iterator[list[Reference]]:
    """Yield the references of each marker. Kinds come in order of precedence, for overlaps."""

    def named(match: re.Match[str], names: Sequence[str]) -> list[Reference]:
        return [Reference(name, *match.span()) for name in names if name]

    for pattern in patterns:
        for own in UserPattern(pattern).finditer(text):
            if name := next(filter(None, own.groups()), own[0]):
                yield [Reference(name, *own.span())]
    for match in re.finditer(_LINK, text):
        written = match[0].rstrip(".,;:!?*")
        yield [Reference(match["target"] or written, match.start(), match.start() + len(written))]
    for match in re.finditer(_BRACKETS, text):
        yield named(match, _names_in_brackets(match["square"] or f"source: {match['wide']}", known))
    for match in re.finditer(_LABELLED, text):
        yield named(match, _names_in_brackets(f"source: {match['names']}", known))
    for match in re.finditer(_IN_WORDS, text):
        yield named(match, re.findall(r"\d+", match["numbers"]))
    for pattern in _AUTHOR_AND_YEAR:
        for match in re.finditer(pattern, text):
            yield [Reference(match[0], *match.span(), work=(match["author"], match["year"]))]


def _names_in_brackets(body: str, known: Container[str]) -> list[str]:
    """Return the sources that brackets name: "1-3", "KB-7, p. 4" or "source: terms.pdf"."""
    label = re.match(r"(?i)\^|(?:sources?|ref|cite): ?", body)
    body = body[label.end() if label else 0 :].strip()
    if key_of(body) in known:
        return [body]
    if next(regulations_in(body), None) or re.fullmatch(_NO_SOURCE, body):
        return []
    if described := re.match(_DESCRIBED_ID, body):
        return [described[1]]
    names: list[str] = []
    for part in re.split(r",? (?:and|&) | ?[,;] ?", body):
        if span := re.fullmatch(r"([1-9]\d?) ?- ?(\d\d?)", part):
            names += map(str, range(int(span[1]), int(span[2]) + 1))
        elif key_of(part) in known or re.fullmatch(_ID, key_of(part)):
            names.append(part)
        elif not (names and re.match(_PLACE_IN_SOURCE, part)):
            return [body.rpartition("†")[2]] if label else []
    return names


def _citation_spans(text: str) -> Iterator[Reference]:
    """Read ``<span class="citation" data-clause-id="...">``. One with no id cites nothing."""
    opened: list[re.Match[str]] = []
    for tag in re.finditer(_SPAN_TAG, text):
        if not tag[1]:
            opened.append(tag)
        elif opened:
            first = opened.pop()
            name = re.search(r"""\bdata-clause-id=["']([^"']+)""", first[0])
            if name and re.search(r"""\bclass=["'][^"']*\bcitation\b""", first[0]):
                yield Reference(name[1], first.start(), tag.end())
