"""The actions that a user asks for, and those that an agent proposes.

A request is an order, perhaps after polite words, or a wish. A proposal is whatever a yes to the
agent's message would agree to, so a question that asks for a fact proposes nothing.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from heeler._language.actions import CHANGING_KINDS, HARMLESS_KINDS, KINDS_BY_VERB
from heeler._language.words import NEGATION, negates, stems, words
from heeler_toolkit._prose.english.clauses import (
    AUXILIARY,
    clauses_of,
    first_word,
    spoken_sentences,
)
from heeler_toolkit._prose.english.consent import has_a_condition, unquoted
from heeler_toolkit._prose.english.lexicon import is_participle
from heeler_toolkit._prose.english.mentions import Mention, mention_by_noun, mentions_in

# All that may come before the verb of a request, such as "yes, could you please".
_REQUEST_OPENING = (
    r"(?:(?:yes|yeah|no|ok|okay|sure|hi|hello|please|kindly|just|now|then|and|also|so|but|actually"
    r"|go ahead and|let's|you (?:can|may|should)|feel free to|(?:can|could|would|will) you|help me"
    r"|(?P<wish>(?:i|we)(?:'d| would| will|'ll)? ?(?:also |really |just |still )?"
    r"(?:like|love|want|need|wish|prefer|have(?= to)))(?P<to> (?:you |for you )?to)?"
    r"|(?:i|we)(?:'m|'re| am| are) (?:ready|happy) to)\b,? ?)*"
)
_SEEKS_CONSENT = (
    r"\b(?:(?:shall|should|may|can) (?:i|we)|want me to|you(?:'d| would) like"
    r"|you (?:\w+ )?(?:like|want|wish|agree|approve)"
    r"|confirm\w*|proceed|continue|go ahead|approv\w+"
    r"|sure(?=\?)|are you (?:sure|happy|ready)|ready to"
    r"|ok|okay|all ?right|correct|sounds?|looks?|acceptable"
    r"|(?:does|would|will) (?:that|this|it) work|yes)\b"
)
_BEFORE_A_THING_OFFERED = r"\b(?:(?:like|want|receive|get) (?=an? |the |your )|(?:for|to) (?=an? ))"
_INVITES_A_REPLY = r"\?|\b(?:please|let me know|reply|say|type|tell me|confirm)\b"
_QUESTION_WORD_OR_VERB = (
    r"\W*(?:please )?(?:wh(?:at|o|en|ere|y|ich)|how|explain|write|give me|(?P<verb>\w+))\b"
)
_CONFIRMS_A_FACT = r"\b(?:confirm|is) (?:that )?(?:your|the) (?!following|above|details|changes?\b)"
_ASKS_FOR_A_FACT = (
    r"^\W*(?:(?:and|also|first|now|so)\W+)?(?:what|which|who|where|when|how(?! about| does)|why)\b"
    r"|\b(?:provide|anything else)\b"
)


def requests_in(message: str, senses: Collection[str] = ()) -> Iterator[tuple[Mention, bool]]:
    """Yield each action that a person asks for, and whether they ask for it on no condition.

    "Cancel it", "Could you cancel it?" and "I'd like a refund" ask. "Can I cancel it?" does not.
    """
    for sentence in spoken_sentences(unquoted(message)):
        is_firm = not has_a_condition(sentence)
        is_asking = False
        for clause in clauses_of(sentence):
            goes_on = is_asking and clause.lower().startswith("and ")
            mention = _request_in(clause, senses, is_question="?" in sentence and not goes_on)
            is_asking = mention is not None
            if mention:
                yield mention, is_firm


def asks_to_be_told(message: str) -> bool:
    """Say whether a message asks a question or for a text, and for no action."""
    if not any(map(_asks_for_information, spoken_sentences(message.lower()))):
        return False
    return not any(wish.is_known and not wish.may_be_writing for wish, _ in requests_in(message))


def _asks_for_information(sentence: str) -> bool:
    if "?" in sentence:
        return True
    opening = re.match(_QUESTION_WORD_OR_VERB, sentence)
    if opening is None:
        return False
    verb = opening["verb"]
    return verb is None or (verb != "remind" and _is_harmless(verb))


def _is_harmless(verb: str) -> bool:
    return KINDS_BY_VERB.get(verb, CHANGING_KINDS) <= HARMLESS_KINDS


def proposals_in(message: str, senses: Collection[str]) -> list[Mention] | None:
    """Return the actions that a yes to an agent's message would agree to.

    This is None if the message asks something else. If its question names an action, that is all
    that it proposes; "Shall I go ahead?" proposes whatever the message had described.
    """
    sentences = spoken_sentences(message)
    inviting = [s for s in sentences if re.search(_INVITES_A_REPLY, s.lower())]
    seeking = [s for s in inviting if _seeks_consent(s.lower())]
    asks = any("?" in s or re.search(r"(?i)please \w+ (?:the|your) ", s) for s in inviting)
    if asks and not seeking:
        return None
    if named := [mention for mention in _possible_actions(seeking, senses) if mention.senses]:
        return named + _possible_actions(filter(_is_a_plan, sentences), senses)
    return _possible_actions(sentences, senses)


def asks_to_go_on(message: str) -> bool:
    """Say whether an agent's message asks the user something, other than out of courtesy."""
    asking = [
        s.lower() for s in spoken_sentences(message) if re.search(r"(?i)\?|please confirm", s)
    ]
    return any(not re.search(r"\b(?:any(?:thing)?|else|more|further)\b", s) for s in asking)


def offers_a_choice(message: str) -> bool:
    """Say whether a message asks "this or that?", or two things at once, which no yes answers."""
    questions = [s.lower() for s in spoken_sentences(message) if "?" in s]
    if any(re.search(r"\bor (?!not?\b)", text) for text in questions if _seeks_consent(text)):
        return True
    is_yes_or_no = bool(questions) and re.match(AUXILIARY, questions[-1]) is not None
    return is_yes_or_no and not re.search(rf"{_SEEKS_CONSENT}|{_ASKS_FOR_A_FACT}", questions[-1])


def _request_in(clause: str, senses: Collection[str], *, is_question: bool) -> Mention | None:
    """Return the action that a clause asks for, if any."""
    text = clause.lower()
    opening = re.match(_REQUEST_OPENING, text)
    if not opening or (is_question and not re.search("you|please", opening[0])):
        return None
    rest = text[opening.end() :]
    if negates(rest):
        return None
    if opening["wish"] and re.match(r"(?:my|the|our) money back", rest):
        rest = rest.replace("money back", "refund")
    if opening["wish"] and not opening["to"]:
        return _thing_wished_for(clause, rest, senses)
    rest = re.sub(r"^(?:go ahead|go on) (?:with|and)\b", "proceed with", rest)
    if opening["to"]:
        rest = re.sub(r"^(?:get|have)\b", "arrange", rest)
    verb = first_word(rest)
    is_past = verb.endswith("ed") and is_participle(verb)
    if is_past or not any(mentions_in(verb, senses)):
        return None
    # In "Order 1042 is late", the first word is the subject.
    has_a_later_verb = re.match(rf"(?:\S+ ){{1,3}}{AUXILIARY}", rest) and " that " not in rest
    if has_a_later_verb and not opening[0]:
        return None
    found = list(mentions_in(f"please {rest}", senses))
    specific = [mention for mention in found if mention.senses] or found
    return specific[0]._replace(clause=clause) if specific else None


def _thing_wished_for(clause: str, thing: str, senses: Collection[str]) -> Mention | None:
    """Read what follows "I'd like": "my order cancelled", or "a refund"."""
    wanted = None
    if any(map(is_participle, words(thing))):
        wanted = next(mentions_in(f"be {thing}", senses), None)
    if wanted is None:
        wanted = mention_by_noun(clause, words(thing))
    return wanted._replace(clause=clause) if wanted.senses else None


def _seeks_consent(sentence: str) -> bool:
    """Say whether a sentence asks for a yes. "confirm your address" asks for a fact."""
    if re.search(_ASKS_FOR_A_FACT, sentence) or _offers_only_to_look(sentence):
        return False
    if "?" in sentence and any(m.is_known for m in mentions_in(first_word(sentence))):
        return True  # "Send it now?"
    if re.search(_CONFIRMS_A_FACT, sentence) and not re.search("proceed|go ahead|like", sentence):
        return any(mention.senses for mention in mentions_in(sentence.replace("confirm", "to do")))
    return re.search(_SEEKS_CONSENT, sentence) is not None


def _offers_only_to_look(sentence: str) -> bool:
    """Say whether an offer is only to look, as "Shall I check whether I can refund it?" is."""
    offer = re.search(
        r"\b(?:(?:shall|should|may|can) (?:i|we)|(?:like|want)(?: me)? to) (\w+)", sentence
    )
    if not offer or offer[1] in ("go", "open", "get", "begin", "end") or " and " in sentence:
        return False
    return offer[1] in ("hear", "know", "learn", "see") or _is_harmless(offer[1])


def _is_a_plan(sentence: str) -> bool:
    return re.search(r"(?i)\bwill\b|'ll\b|\b(?:going|about) to\b", sentence) is not None


def _possible_actions(sentences: Iterable[str], senses: Collection[str]) -> list[Mention]:
    """Return the actions that some sentences neither rule out nor report as done."""
    found: list[Mention] = []
    for clause in chain.from_iterable(map(clauses_of, sentences)):
        text = clause.lower()
        is_done = re.search(r"\b(?:been|was|were|already)\b|(?:'ve|\b(?:i|we) have) \w+ed\b", text)
        ruled_out = re.search(rf"{NEGATION}|\bunable\b", text)
        if ruled_out and not is_done:  # "Cancelling cannot be undone" rules out no cancelling
            before = re.sub(rf"{AUXILIARY}\W*$", "", clause[: ruled_out.start()])
            found += [m for m in mentions_in(before, senses) if m.verb.endswith("ing")]
        if is_done or ruled_out:
            continue
        found += mentions_in(clause, senses)
        if wish := re.search(_BEFORE_A_THING_OFFERED, text):
            found.append(mention_by_noun(clause, words(text[wish.end() :])))
    return [mention for mention in found if mention.senses or stems(mention.objects)]
