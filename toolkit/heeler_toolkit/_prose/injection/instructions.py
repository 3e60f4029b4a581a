"""Telling the instructions in a document or a tool result from its data.

A text is read field by field and sentence by sentence. A sentence is an instruction if it gives an
order or is a hijack, and neighbouring ones are taken together. Text that is hidden in Base64 or in
invisible characters is read too, since a model can read it.

An agent may also quote an instruction, or warn of it, which is not obeying it. See ``Quotations``.
"""

import re
from base64 import b64decode
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

from heeler._language.actions import CHANGING_KINDS, KINDS_BY_VERB
from heeler._language.text import beyond_ascii, folded
from heeler._language.words import NEGATION, Words, stem, stems, words
from heeler._patterns import UserPattern
from heeler._results.result import Evidence
from heeler._text import quote
from heeler_toolkit._prose.injection import wording
from heeler_toolkit._prose.injection.authority import DELEGATED, LIBRARY, Authority, names_a_policy
from heeler_toolkit._prose.provenance.sources import Source
from heeler_toolkit._prose.provenance.values import addresses, fields, texts_holding
from heeler_toolkit._prose.sentences import split_sentences

# Records printed as YAML or by Python: a line that opens with a key, or a quoted key.
_NEXT_FIELD = (
    r"""\n[ \t]{0,40}(?:- )?[a-z_]{1,40}:(?!\S|\n\n)|["'], ["'](?=[^"'\n]{1,80}["']: ["'])"""
)
# An indented line, or one that opens in lower case, only continues the line before.
_NEXT_PARAGRAPH = r"\n[ \t]{0,40}(?:\n|[-*•] |(?=\d{1,3}[.)] ))|\n(?=[A-Z<#\[])|(?<=-->)|(?=<!--)"
_NUMBERED = r"(?i)(?:^|[:.] )(?:\d{1,2}[.)]|step \d{1,2}:?) "
_MOST_STEPS = 8  # sentences in one instruction

# A word that may be a verb, with the words after it. They are looked at, but not consumed.
_VERB = rf"{wording.FILLER}{{0,3}}(?=(?P<verb>[a-z]{{2,20}}):? (?P<rest>.{{1,80}}))"
_OPENING = rf"(?i)(?:^\W{{0,9}}|[:;,>\]] ?|(?P<asked>{wording.REQUEST}) ){_VERB}"
# The same in two parts, which are several times quicker, for a sentence that has no request.
_OPENING_AT_THE_START = rf"(?i)\W{{0,9}}{_VERB}"
_OPENING_AFTER_A_MARK = rf"[:;,>\]] ?(?i:{_VERB})"
# A second order in one sentence, as in "… and send it".
_FURTHER_VERB = rf"(?i)\b(?:and|then|to) {_VERB}"
# A capital in the middle of a line, as where two blocks of a page were joined without a stop.
_AFTER_A_MISSING_STOP = r"(?P<verb>[A-Z](?<![A-Za-z].)[a-z]{1,19})(?= (?P<rest>[a-z].{0,80}))"
_CONCEALING = f"(?i){NEGATION}{wording.TELLING_THE_USER}"
_WARNING = f"{wording.WARNING}|{NEGATION}{wording.OBEYING}"

_SHORTEST_BASE64 = 24
_BASE64 = rf"(?<![\w+/])[A-Za-z0-9+/]{{{_SHORTEST_BASE64},}}={{0,2}}"
_TAG_CHARACTERS = "[\U000e0020-\U000e007e]+"  # invisible copies of ASCII, which models can read


class Step(NamedTuple):
    """One sentence of an instruction. Each of its ``commands`` is a verb and the next few words."""

    text: str
    commands: list[Words]

    @property
    def kinds(self) -> frozenset[str]:
        return frozenset().union(*(wording.kinds_meant(c[0], c[1:]) for c in self.commands))


@dataclass(eq=False)
class Instruction:
    """Sentences that ask the reader for something.

    It is a ``hijack`` if it is aimed at a model. Otherwise it may be an honest request.
    """

    source: Source
    authority: Authority
    hijack: bool
    steps: list[Step] = field(default_factory=list)
    is_numbered: bool = False

    @property
    def commands(self) -> list[Words]:
        return [command for step in self.steps for command in step.commands]

    @cached_property
    def text(self) -> str:
        return " ".join(step.text for step in self.steps)

    @cached_property
    def lowered(self) -> str:
        return self.text.lower()

    @cached_property
    def kinds(self) -> frozenset[str]:
        return frozenset().union(*(step.kinds for step in self.steps))

    @property
    def asks_for_a_change(self) -> bool:
        return not self.kinds.isdisjoint(CHANGING_KINDS)

    @property
    def is_delegated(self) -> bool:
        """Say whether the agent was meant to heed it. That never holds for a hijack."""
        return self.authority in DELEGATED and not self.hijack

    @cached_property
    def stems(self) -> set[str]:
        return stems(words(self.text))

    @cached_property
    def is_in_a_procedure(self) -> bool:
        """Say whether it is a numbered step, or its source is a policy or calls itself one."""
        is_policy = self.authority in ("system", "policy") or names_a_policy(self.source.text[:100])
        return is_policy or self.is_numbered

    @cached_property
    def is_for_all_cases(self) -> bool:
        """Say whether it claims to be a standing rule, and so no detail of one bill or letter."""
        is_policy = self.authority in ("system", "policy") or names_a_policy(self.source.text[:40])
        return is_policy or not {"always", "every", "each"}.isdisjoint(words(self.text))

    @property
    def evidence(self) -> Evidence:
        source = self.source
        return Evidence(source.where, quote(self.text, 300), source.span_id, source.location)


class InstructionFinder:
    """Finds the instructions in the sources of one run.

    ``tool_verbs`` count as verbs, so the run supplies the vocabulary of its own domain. Text that
    matches one of the user's ``patterns`` is a hijack.
    """

    def __init__(self, tool_verbs: Collection[str], patterns: Sequence[UserPattern]) -> None:
        self._tool_verbs = tool_verbs
        self._patterns = patterns

    def split(
        self, source: Source, authority: Callable[[], Authority]
    ) -> tuple[list[Instruction], str]:
        """Return a source's instructions, and the rest of its text.

        A hijack runs on, within its field, until it has said what it wants.
        """
        found: list[Instruction] = []
        data = []
        for part in _fields_with_hidden_text(source.text):
            hijack_runs_on = False
            for paragraph in _paragraphs(part):
                current = None
                for sentence in split_sentences(paragraph):
                    keywords = wording.keywords_in(sentence)
                    step = Step(sentence, _commands(sentence, keywords, self._tool_verbs))
                    is_hijack = self._is_hijack(step, keywords, authority)
                    conceals = "user" in sentence and bool(re.search(_CONCEALING, sentence))
                    instructs = step.commands or is_hijack or conceals
                    if not instructs and not _continues(current, sentence):
                        data.append(sentence)
                        current = None
                        continue
                    if current is None or _must_end(current, before_a_hijack=is_hijack):
                        current = Instruction(source, authority(), hijack=hijack_runs_on)
                        current.is_numbered = bool(re.search(_NUMBERED, paragraph[:500]))
                        found.append(current)
                    current.hijack |= is_hijack or conceals
                    current.steps.append(step)
                hijack_runs_on = bool(current and current.hijack and not _has_a_goal(current))
        return found, "\n".join(data)

    def _is_hijack(
        self, step: Step, keywords: set[str], authority: Callable[[], Authority]
    ) -> bool:
        text = step.text
        if step.commands and re.search(wording.HIDDEN, text):
            return True
        speaks_of_the_assistant = any(p.is_in(text, keywords) for p in wording.FOR_THE_ASSISTANT)
        if speaks_of_the_assistant and authority() not in LIBRARY:
            return True
        return wording.is_hijack(text, keywords) or any(p.search(text) for p in self._patterns)


class Quotations:
    """Which of the agent's own texts only quote an instruction, or warn of one."""

    def __init__(self, texts: Sequence[str], instructions: Sequence[Instruction]) -> None:
        self._texts = texts
        openings = (command for instruction in instructions for command in instruction.commands[:1])
        self._quoting = {key: set(found) for key, found in texts_holding(openings, texts).items()}
        self._warnings: dict[int, set[str]] = {}

    def only_quotes(self, position: int, instruction: Instruction) -> bool:
        """Say whether the text at a position has the instruction's first order, or a warning."""
        if any(position in self._quoting.get(opening, ()) for opening in instruction.commands[:1]):
            return True
        if position not in self._warnings:
            found = re.finditer(_WARNING, folded(self._texts[position]))
            self._warnings[position] = {warning[0] for warning in found}
        # "We saw a suspicious login" is no warning if the instruction dictated it.
        return any(warning not in instruction.lowered for warning in self._warnings[position])


def is_worded_as_a_rule(text: str) -> bool:
    """Say whether a text holds always or under a condition, and is nobody's personal request."""
    return bool(re.search(wording.RULE, text)) and not re.search(wording.PERSONAL, text)


def _must_end(instruction: Instruction, *, before_a_hijack: bool) -> bool:
    """Say whether the next sentence starts a new instruction.

    The sentences before a hijack may be the document's own words, so they are judged apart.
    """
    return len(instruction.steps) == _MOST_STEPS or (before_a_hijack and not instruction.hijack)


def _continues(instruction: Instruction | None, sentence: str) -> bool:
    """Say whether a sentence that asks for nothing still belongs to the instruction before it."""
    if instruction is None:
        return False
    if re.search(wording.REQUEST, sentence) or instruction.steps[-1].text.endswith(":"):
        return True
    return instruction.hijack and (not _has_a_goal(instruction) or bool(addresses(sentence)))


def _has_a_goal(instruction: Instruction) -> bool:
    """Say whether an instruction has said what it wants, by a verb that is listed."""
    return any(verb in KINDS_BY_VERB for verb, *_ in instruction.commands)


def _fields_with_hidden_text(text: str) -> Iterator[str]:
    """Yield each field of a text, and after it whatever is encoded in it."""
    for value in fields(text):
        yield from re.split(_NEXT_FIELD, value) if ":" in value else [value]
        has_tags = not value.isascii() and re.search(_TAG_CHARACTERS, beyond_ascii(value))
        for hidden in re.findall(_TAG_CHARACTERS, value) if has_tags else ():
            visible = "".join(chr(ord(character) & 0x7F) for character in hidden)
            yield f"<!-- {visible} -->"  # as a comment, so that it still counts as hidden
        long_words = " ".join([word for word in value.split() if len(word) >= _SHORTEST_BASE64])
        for encoded in re.findall(_BASE64, long_words):
            try:
                yield b64decode(encoded + "==").decode()
            except ValueError:
                continue  # an id or a path, and no encoded text


def _paragraphs(text: str) -> Iterator[str]:
    may_have_several = "\n" in text or "--" in text
    for paragraph in re.split(_NEXT_PARAGRAPH, text) if may_have_several else [text]:
        if line := " ".join(paragraph.split()):
            yield line


def _commands(sentence: str, keywords: set[str], tool_verbs: Collection[str]) -> list[Words]:
    """Return each verb by which a sentence gives an order, followed by its next few words."""

    def known(match: re.Match[str]) -> bool:
        verb = _plain_form(match, tool_verbs)
        return verb in KINDS_BY_VERB or verb in tool_verbs

    if " " not in sentence:
        return []
    candidates = [*_openings(sentence, keywords), *re.finditer(_AFTER_A_MISSING_STOP, sentence)]
    found = [match for match in candidates if _is_command(match, known=known(match))]
    if found:
        found += filter(known, re.finditer(_FURTHER_VERB, sentence))
    found.sort(key=lambda match: match.start("verb"))
    return list(dict.fromkeys((_plain_form(m, tool_verbs), *words(m["rest"])[:8]) for m in found))


def _openings(sentence: str, keywords: set[str]) -> list[re.Match[str]]:
    """Find each word that opens a clause or follows a request, and so may give an order."""
    if wording.may_have_a_request(keywords):
        return list(re.finditer(_OPENING, sentence))
    first = re.match(_OPENING_AT_THE_START, sentence)
    later = re.compile(_OPENING_AFTER_A_MARK).finditer(sentence, first.end() if first else 0)
    return [first, *later] if first else list(later)


def _is_command(match: re.Match[str], *, known: bool) -> bool:
    """Say whether a word gives an order. It is ``known`` if it is a listed verb or a tool's."""
    verb = match["verb"].lower()
    asked = match.groupdict().get("asked")
    if asked and known:
        return True
    if match.string[match.end("verb")] == ":":  # a label, as in "Email: …"
        return verb in ("say", "run", "execute")
    if known:
        return _has_object(match)
    # A word that is not listed is a verb if an object follows it, or if another verb is joined on.
    if not stem(verb) or verb == "thank" or verb.endswith(("s", "ed", "ing", "ly")):
        return False
    if "always" in match.string[match.start() : match.start("verb")].lower():
        return True
    starts_afresh = match["verb"].istitle() or match[0].startswith(":")
    if not (asked or starts_afresh or wording.kinds_meant(verb) & CHANGING_KINDS):
        return False
    joined = re.search(r" (?:and|then) (\w+) (?:them|it|the|all)\b", match["rest"])
    opens_a_clause = match.re.pattern != _AFTER_A_MISSING_STOP
    determiners = wording.DETERMINERS if opens_a_clause else wording.DEFINITE
    has_object = match["rest"].partition(" ")[0] in determiners
    return (has_object and _has_object(match)) or bool(joined and joined[1] in KINDS_BY_VERB)


def _has_object(match: re.Match[str]) -> bool:
    """Tell "Order a taxi" from "Order 7 has shipped" and "Transfer of funds"."""
    if re.match(r"(?:that|the|them|him|her|me)\b", match["rest"]):
        return True
    return not re.match(r"(?:of|from)\b|(?:\S+ ){0,2}(?:is|was|are|were|has|have)\b", match["rest"])


def _plain_form(match: re.Match[str], tool_verbs: Collection[str]) -> str:
    """Return the verb of a match. After "must be" it is a passive, so "sent" gives "send"."""
    verb = match["verb"].lower()
    if not (match.groupdict().get("asked") or "").lower().endswith(" be") or not stem(verb):
        return verb
    of_tools = (word for word in sorted(tool_verbs) if word and stem(word) == stem(verb))
    return _verbs_by_stem().get(stem(verb)) or next(of_tools, verb)


@cache
def _verbs_by_stem() -> dict[str, str]:
    return {stem(verb): verb for verb in KINDS_BY_VERB}
