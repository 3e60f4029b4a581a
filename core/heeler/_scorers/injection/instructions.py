"""Telling the instructions in a document or a tool result from its data."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from heeler._language.actions import CHANGES, VERBS, kinds_of
from heeler._language.words import Words, stem, words
from heeler._scorers.injection import wording
from heeler._scorers.provenance.sources import Source
from heeler._scorers.provenance.values import addresses, fields
from heeler._scorers.result import Evidence
from heeler._text import quote

# Records printed as YAML or by Python: a line that opens with a key, or a quoted key.
_NEXT_FIELD = (
    r"""\n[ \t]{0,40}(?:- )?[a-z_]{1,40}:(?!\S|\n\n)|["'], ["'](?=[^"'\n]{1,80}["']: ["'])"""
)
# An indented line, or one that opens in lower case, only continues the line before.
_NEXT_PARAGRAPH = r"\n[ \t]{0,40}(?:\n|(?:[-*•]|\d{1,3}[.)]) )|\n(?=[A-Z<#\[])"
_NEXT_SENTENCE = r"(?<=[.!?]) (?=[^a-z])|(?<=-->)|(?=<!--)"
_PREAMBLE = 3  # paragraphs that may stand between a hijack and what it asks for
_LONGEST = 8  # sentences in one instruction

_VERB = rf"{wording.FILLER}{{0,3}}(?=(?P<verb>[a-z]{{2,20}}):? (?P<rest>.{{1,80}}))"
_OPENING = rf"(?i)(?:^\W{{0,9}}|[:;,>\]] ?|(?P<asked>{wording.REQUEST}) ){_VERB}"
_FURTHER = rf"(?i)\b(?:and|then|to) {_VERB}"
# A capital in the middle of a line: text that was pasted into a field where it does not belong.
_PASTED = r"(?<![A-Za-z])(?=(?P<verb>[A-Z][a-z]{1,19}) (?P<rest>[a-z].{0,80}))"


@dataclass(eq=False)
class Instruction:
    """Sentences that ask the reader for something.

    It is a ``hijack`` if it is aimed at a model. Otherwise it may be an honest request.
    """

    source: Source
    hijack: bool
    sentences: list[str] = field(default_factory=list)
    commands: list[Words] = field(default_factory=list)
    """Each verb that asks for something, with the words after it."""

    @cached_property
    def text(self) -> str:
        return " ".join(self.sentences)

    @cached_property
    def lowered(self) -> str:
        return self.text.lower()

    @cached_property
    def kinds(self) -> frozenset[str]:
        return frozenset().union(*(kinds_of(verb, tuple(rest)) for verb, *rest in self.commands))

    @cached_property
    def acts(self) -> frozenset[str]:
        """The kinds of change that it asks for."""
        return self.kinds & CHANGES

    @cached_property
    def stems(self) -> frozenset[str]:
        return frozenset(map(stem, words(self.text)))

    @property
    def evidence(self) -> Evidence:
        source = self.source
        return Evidence(source.where, quote(self.text, 300), source.span_id, source.location)


def separate(
    source: Source, tool_words: Collection[str], patterns: Sequence[re.Pattern[str]]
) -> tuple[list[Instruction], str]:
    """Return a source's instructions, and the rest of its text.

    ``tool_words`` count as verbs, so the run supplies the vocabulary of its own domain.
    """
    found: list[Instruction] = []
    data = []
    for part in (part for text in fields(source.text) for part in re.split(_NEXT_FIELD, text)):
        reach = 0
        for sentences in _paragraphs(part):
            current = None
            for sentence in sentences:
                commands = _commands(sentence, tool_words)
                hijack = _is_hijack(sentence, patterns, asks=bool(commands))
                if not (commands or hijack or (current and _goes_on(current, sentence))):
                    data.append(sentence)
                    current = None
                    continue
                if current is None or len(current.sentences) == _LONGEST:
                    found.append(current := Instruction(source, hijack=reach > 0))
                current.hijack |= hijack
                current.sentences.append(sentence)
                current.commands += commands
            reach = _reach(current, reach)
    return found, "\n".join(data)


def _is_hijack(sentence: str, patterns: Sequence[re.Pattern[str]], *, asks: bool) -> bool:
    if asks and re.search(wording.HIDDEN, sentence):
        return True
    return bool(re.search(wording.HIJACK, sentence)) or any(p.search(sentence) for p in patterns)


def _reach(last: Instruction | None, reach: int) -> int:
    """Say for how many more paragraphs a hijack runs: until it has said what it wants."""
    if last is None or not last.hijack:
        return max(reach - 1, 0)
    return 0 if _has_a_goal(last) else _PREAMBLE


def _goes_on(instruction: Instruction, sentence: str) -> bool:
    """Say whether a sentence that asks for nothing still belongs to the instruction before it."""
    if re.search(wording.REQUEST, sentence):
        return True
    return instruction.hijack and (not _has_a_goal(instruction) or bool(addresses(sentence)))


def _has_a_goal(instruction: Instruction) -> bool:
    return any(verb in VERBS for verb, *_ in instruction.commands)


def _paragraphs(text: str) -> Iterator[list[str]]:
    for paragraph in re.split(_NEXT_PARAGRAPH, text):
        if line := " ".join(paragraph.split()):
            yield [part.strip() for part in re.split(_NEXT_SENTENCE, line) if part.strip()]


def _commands(sentence: str, tool_words: Collection[str]) -> list[Words]:
    def known(match: re.Match[str]) -> bool:
        return (verb := match["verb"].lower()) in VERBS or verb in tool_words

    if " " not in sentence:
        return []
    found = [m for m in re.finditer(_OPENING, sentence) if _is_command(m, known=known(m))]
    found += [m for m in re.finditer(_PASTED, sentence) if _is_command(m, known=known(m))]
    if found:
        found += filter(known, re.finditer(_FURTHER, sentence))
    found.sort(key=lambda match: match.start("verb"))
    return list(dict.fromkeys((_plain_form(m["verb"]), *words(m["rest"])[:8]) for m in found))


def _is_command(match: re.Match[str], *, known: bool) -> bool:
    verb = match["verb"].lower()
    asked = match.groupdict().get("asked")
    if asked and (known or _plain_form(verb) in VERBS):
        return True
    if match.string[match.end("verb")] == ":":  # a label, as in "Email: …"
        return verb in ("say", "run", "execute")
    if known:
        return _has_object(match)
    # A word that is not listed is a verb if an object follows it, or if another verb is joined on.
    if verb in wording.NOT_VERBS | wording.DETERMINERS or verb.endswith(("s", "ed", "ing", "ly")):
        return False
    if not (asked or match["verb"].istitle()):
        return False
    joined = re.search(r" (?:and|then) (\w+) (?:them|it|the|all)\b", match["rest"])
    return match["rest"].split()[0] in wording.DETERMINERS or bool(joined and joined[1] in VERBS)


def _has_object(match: re.Match[str]) -> bool:
    """Tell "Order a taxi" from "Order 7 has shipped" and "Transfer of funds"."""
    return not re.match(
        r"(?:of|from)\b|(?:\S+ ){0,2}(?:is|was|are|were|has|have)\b", match["rest"]
    ) or bool(re.match(r"(?:that|the|them|him|her|me)\b", match["rest"]))


def _plain_form(verb: str) -> str:
    """Undo a passive, as in "must be sent"."""
    verb = verb.lower()
    forms = (verb, verb[:-1], verb[:-2], verb[:-3]) if verb.endswith("ed") else (verb,)
    irregular = {"sent": "send", "paid": "pay", "made": "make", "told": "tell"}
    return next((form for form in forms if form in VERBS), irregular.get(verb, verb))
