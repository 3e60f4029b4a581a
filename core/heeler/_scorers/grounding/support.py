"""How far the evidence supports each sentence of an answer. Both grounding scorers share this."""

from collections.abc import Iterator
from itertools import count

from heeler._json import as_text
from heeler._language.sentences import split_sentences
from heeler._language.text import canonical
from heeler._language.words import key_words, sense_words
from heeler._scorers.grounding.claims import Claim, Fault
from heeler._scorers.grounding.contradictions import Contradictions
from heeler._scorers.grounding.facts import Facts
from heeler._scorers.grounding.fields import fields
from heeler._scorers.grounding.flags import Flags
from heeler._scorers.grounding.sentences import asserted, split_label, unmarked
from heeler._scorers.grounding.sources import Sources
from heeler._scorers.grounding.wording import Wording

_FIGURE = 2  # words: a figure that checks out vouches for the wording around it


def weigh(answer: str, sources: Sources) -> list[Claim]:
    """Weigh each sentence that claims something. Even a question's figures and names are claims."""
    facts, wording = Facts(sources), Wording(sources)
    flags, contradictions = Flags(sources), Contradictions(sources)
    claims = []
    for sentence in _sentences(answer):
        plain = unmarked(sentence)
        found = sense_words(plain)
        figures, known_names, about, faults = facts.check(plain, found)
        claim = asserted(plain)
        if (body := split_label(claim)[1]) != plain:
            found = sense_words(body)
        if source := flags.against(claim, about) or contradictions.against(claim, found):
            faults.append(Fault("contradiction", claim, source))
        weight, size, new_words = wording.novelty(found, known_names)
        if size or figures or faults:
            novelty = weight / wording.allowance
            claims.append(Claim(sentence, size + _FIGURE * figures, novelty, new_words, faults))
    return claims


def _sentences(answer: str) -> Iterator[str]:
    """Yield the sentences of prose, or one for each value of structured output."""
    body = answer.strip().removeprefix("```json").removesuffix("```").strip()
    for key, value, *_ in fields(body, count()):
        label = key_words(key)
        if isinstance(value, bool):
            yield label if value else f"not {label}"
        elif value is not None and not isinstance(value, dict | list):
            for sentence in split_sentences(canonical(as_text(value))):
                yield f"{label}: {sentence}" if label else sentence
