"""The names of regulations and standards, in their usual spellings."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_SECTION = r"(?:§§?|parts?|pt\.|sections?|sec\.)"
_PARAGRAPHS = r"(?P<detail>(?:\([a-z\d]{1,4}\)){0,6})"
_CFR = r"(?:C\.? ?F\.? ?R\.?|Code of Federal Regulations)"
_USC = r"(?:U\.? ?S\.? ?C(?:ode|\.?A)?\.?|United States Code)"
_TITLE = r"\b(?:title )?(?P<scope>\d{1,2})(?:,| of the)? ?"
_EU = r"(?P<law>(?:EU[ -]?)?(?:MDR|IVDR)\b|Regulation \(EU\) (?:No\.? )?2017/74[56])"
_EU_PART = r"(?P<part>art(?:icle|\.)?|annex) ?(?P<number>\d{1,3}[a-z]?|[IVX]{1,5})\b"
# ISO 8601 and its like name a format, not a source.
_FORMATS = r"(?!(?:639|3166|4217|8601|8859)\b)"
_SPELLINGS = (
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
        """Say whether a source on ``known``, with this text, bears out the name.

        A section bears out its part, but a part bears out no section: that may be invented.
        """
        if known.path[: len(self.path)] != self.path:
            return False
        if self.scope and known.scope and self.scope != known.scope:
            return False
        shared = min(len(self.details), len(known.details))
        if text is None:
            return self.details[:shared] == known.details[:shared]
        return all(detail in known.details or detail in text for detail in self.details)


def regulations_in(text: str) -> Iterator[tuple[re.Match[str], Regulation]]:
    taken: set[int] = set()
    for family, spelling in _SPELLINGS:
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
