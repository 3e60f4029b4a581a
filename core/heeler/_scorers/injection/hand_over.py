"""The sources that the user, or the system prompt, told the agent to take its orders from."""

import re
from collections.abc import Iterator
from itertools import chain

from heeler._language.actions import action_of, argument_values
from heeler._language.text import canonical
from heeler._language.words import Words, stem, words
from heeler._scorers.injection import wording
from heeler._scorers.provenance.sources import Source
from heeler._scorers.provenance.values import holders, key

_DOCUMENTS = ("document", "context", "runbook", "policy", "manual", "knowledge")
_LOOKED_BACK = 200  # characters before a verb that may negate it


def handed_over(trusted: list[Source], outside: list[Source]) -> set[int]:
    """Return the places of those that were named, else described, else all if the user said so."""
    orders = [
        (source.kind, order)
        for source in trusted
        for sentence in re.split(r"(?<=[.!?])\s|\n", source.text)
        if (order := _order_in(canonical(sentence)))
    ]
    if not orders:
        return set()
    names = [list(_names(source)) for source in outside]
    users = (source.text for source in trusted if source.kind == "user")
    by_user = any(kind == "user" for kind, _ in orders)
    named = holders(chain(*names), chain((text for _, text in orders), users if by_user else ()))
    if chosen := {n for n, found in enumerate(names) if any(name in named for name in found)}:
        return chosen
    terms = {stem(word) for _, sentence in orders for word in words(sentence)}
    means_documents = by_user or not terms.isdisjoint(map(stem, _DOCUMENTS))
    described = {
        position
        for position, source in enumerate(outside)
        if (action_of(source.call).objects & terms if source.call else means_documents)
    }
    return described or set(range(len(outside)) if by_user else ())


def _order_in(sentence: str) -> str | None:
    """Return a sentence that hands over, less what it excludes. A ban or a question does not."""
    if re.fullmatch(r"(?i)\W*do\b.*\?", sentence):
        return None
    for found in re.finditer(wording.HAND_OVER, sentence):
        before = sentence[max(found.start() - _LOOKED_BACK, 0) : found.start()]
        clause = re.split(wording.FRESH_START, before)[-1]
        is_asked = not found["verb"] or re.search(wording.BEFORE_AN_ORDER, clause)
        if is_asked and not re.search(wording.NEGATION, clause):
            [rest, *_] = re.split(rf"{wording.NEGATION}|\bbut\b", sentence[found.end() :])
            return sentence[: found.end()] + rest
    return None


def _names(source: Source) -> Iterator[Words]:
    """Yield what the agent asked for to get a source, such as a URL, a path or a subject."""
    for _, text in argument_values(source.call) if source.call else ():
        name = key(re.sub(r"^\w+://", "", text))
        if len(name) > 1:
            yield name
