"""The part of a sentence that asserts something.

Questions, courtesies, plans, refusals and advice assert nothing in themselves, but may carry a
claim: "I'm sorry, the pool is closed", "Bring a coat, as it will snow", "Try our rooftop spa".
"""

import re
from typing import NamedTuple

from heeler._language import scripts
from heeler._language.words import stem
from heeler_toolkit._prose.grounding import vocabulary

# Citation marks, emphasis, "step 2" and "a 100-word summary:", whose numbers are no claims.
_NUMBERING = (
    r"(?i) ?\[\^?\d{1,2}(?:[,-] ?\d{1,2}){0,9}\]|【[^】]{0,40}】|[*`]+"
    r"|\b(?:step|option|source|document|doc|result)s? #?\d(?:(?:,| and| &) \d){0,5}\b(?![.,]\d)"
    r"|\b\d{1,4}[- ](?:word|sentence|paragraph|bullet point)s?\b(?=[^.:]{0,40}:$)"
    r"|(?<=[a-z]) \d(?=\**:\**$)"
)
_LONGEST_LABEL = 4  # words
_LONGEST_SIGNATURE = 4  # lines
_LONGEST_SIGNED_LINE = 8  # words
_MOST_PARTS = 20
_SUBJECT = r"(?:i|it|they|there|we|you|he|she|the|our|your|this|that|all)\b"
# Where a sentence may go over from a courtesy or a plan to a claim, or back.
_BETWEEN_PARTS = rf"""(?ix)(
    ; | \ -\  | — | \b(?:but|however|because|although|since)\b | ,\ (?:as|which|where)\b
  | \ as\ (?=it|they|there|the\ |our\ ) | ,\ (?:and|so)\ (?={_SUBJECT})
  | \ and\ (?=i\b|please\b) | 但是? | しかし )"""
_SAYING = r"(?:confirm|say|tell\ you|inform\ you|assure\ you|report|announce|let\ you\ know|see)"
# The four kinds of words that assert nothing, as verbose patterns for lower-case text.
_COURTESY = rf"""
    thank(?:\ you|s(?!\ to\b)) | (?:^\W*|(?:i|we|my|our)\ (?:\w+\ )?)apolog | congratulations
  | you(?:'re|\ are)\ (?:\w+\ )?welcome(?!\ to)
  | (?:i'm|i\ am)\ (?!afraid|sure|certain|seeing|showing|told|not\b|unable)
  | we(?:'re|\ are)\ (?:\w+\ )?(?:sorry|glad|happy|here) | ^\W*(?:so\ )?sorry
  | (?:i|we)\ (?:\w+ly\ )?(?:hope|wish|understand|appreciate|love|like|agree|look\ forward)\b
  | hope\ (?:this|that|you) | ^\W*(?:(?:always\ )?(?:happy|glad)|wishing|merry|welcome)\b
  | ^\W*(?:have\ an?|enjoy|(?:stay|travel|drive)\ safe(?:ly)?)\b
  | (?<=,\ )have\ an?\ [\w\ ]{{1,40}}!
  | ^\W*(?:good|great|nice)\ \w+(?=[,!]) | my\ (?:mistake|bad)\b | {vocabulary.COURTESY_IN_LATIN}
  | safe\ travels | take\ care\W*$ | good\ luck | best\ regards | (?:my|a)\ pleasure
  | ^\W*(?:what\ an?|(?:that|this|it)\ (?:sounds|must\ (?:be|have)))\b
  | that(?:'s|\ is)\ an?\ (?:\w+\ ){{1,3}}(?:question|idea|choice|point|plan)\b
"""
_PLAN = rf"""
    let(?:\ me|\ us|'s)\b | feel\ free | hesitate\ to | bear\ with
  | ^\W*(?:(?:just\ )?(?:one|a)\ moment|(?:hang|hold)\ (?:on|tight))
  | i(?:\ can|\ could|\ will|'ll|\ would|'d|\ should|\ (?:\w+\ )?(?:need|want|have\ to))
        \ (?!not\b|(?:\w+\ )?(?:recommend|suggest|advise)
            |(?:\w+\ )?{_SAYING}\ (?!if|whether|what|once|when|as\ soon))
  | we(?:\ can|\ could|\ will|'ll|\ would|'d)?\ (?:\w+ly\ )?(?:help|assist|need|check|look)\b
  | if\ (?:you(?:'d|\ would)\ like|you\ (?:need|wish|have\ any)|there(?:'s|\ is|\ are)\ any)
  | (?:please|kindly)\ (?:provide|confirm|tell|share|send|specify|reply|contact|let|try|give)
"""
_REFUSAL = r"""
    (?:i|we)(?:'m|'re|\ am|\ are|\ was|\ were)?\ ?(?:\w+ly\ )?
        (?:can't|cannot|(?:can|could)\ ?(?:n't|not)|unable|(?:not|n't)\ (?:able|sure)|have\ no
        |(?:do|did)\ ?(?:n't|not)\ (?:know|have|see|find)|found\ no(?:thing)?)\b
  | unable\ to\ (?:answer|find|determine) | (?:no|not\ enough|insufficient)\ (?:\w+\ )?information
  | (?:not|n't)\ (?:\w+ly\ )?(?:mention|specif|provided\ in|say\b|stated?\b
        |possible\ to\ (?:say|tell|answer)
        |(?:provide|contain|include|give|have)\ (?:\w+\ ){0,2}(?:information|details|answer))
"""
_ADVICE = r"""
    (?:please|kindly)\ (?=\w) | (?:i|we)(?:'d|\ would)?\ (?:\w+\ )?(?:recommend|suggest|advise)\b
  | you(?:'ll|\ may|\ might|\ will)\ (?:also\ )?(?:want|wish|like|consider)\b
  | you\ (?:should|could)\ (?!(?:\w+\ )?(?:receive|get|see|be|have|hear|expect)\b)
  | you\ can\ (?:also\ |always\ )?(?:contact|reach|ask|try)\b
  | it(?:'s|\ is|\ (?:may|might|would)\ be)\ (?:\w+\ )?(?:a\ good\ idea|best|wise|advisable|worth)\b
  | (?:^|(?<=,\ ))[a-z]{2,20}ing\ [\w\ ,]{1,100}?\ (?:may|might|could)
        \ (?:help\W*$|be\ (?:helpful|worthwhile|an?\ (?:good|great)\ (?:way|idea)))
"""
_NO_ASSERTION = rf"""(?x)(?<!\w)(?:
    (?P<refusal>{_REFUSAL}) | (?P<plan>{_PLAN}) | (?P<advice>{_ADVICE})
  | (?P<courtesy>{_COURTESY}))"""
# "Please note that…" leads into a claim.
_NOTING = (
    r"\b(?:note|noting|mentioning|be (?:aware|advised)|in mind|(?:remember|forget|know)(?= that))"
    r"\b(?! of)(?: that)?"
)
_FINITE_VERB = r"\b(?:is|are|was|were|has|had|will)\b"
# A comma before a clause that has its own subject.
_NEXT_CLAUSE = (
    rf", (?=(?:[\w#-]+ ){{1,3}}{_FINITE_VERB}|(?!(?:the|your|our)\b){_SUBJECT})(?!and|or|if|wh)"
)
# Where a claim starts again, after each kind of opening.
_CLAIM_RESUMES = {
    "courtesy": rf"(?x),(?!\ (?:for|and|or)\b)|:|\bto\ {_SAYING}\b(?!\ you\b)",
    "plan": f"{_NOTING}|{_NEXT_CLAUSE}",
    "advice": f"{_NOTING}|{_NEXT_CLAUSE}",
    "refusal": _NEXT_CLAUSE,
}
# A condition or a purpose before the main clause: "If you are late, …".
_PREAMBLE = (
    r"(?i)\W*(?:(?:if|once|when|while|before|after|until|to|in (?:case|order|the meantime)|for"
    rf"|should)\b|{vocabulary.CONDITION})[^,]{{0,200}},"
)
# Where a question starts after a statement: "It is full, would you like another?".
_ASKING = r",\s(?:so\s)?(?=(?:would|shall|should|do|does|did|can|could|may|is|are|will)\b[^,]*$)"
# What follows a verb that gives an order: the start of its object, or an adverb.
_OBJECT = (
    r"(?:(?:y?our|an?|the|some|it|them|this|these|one|plenty|us|back|out|up|with)\b"
    r"|\w+ly(?:[.!]| and))"
)
_COMMAND = (
    r"\W*(?:(?:and|so|just|also|then|always|simply),? )?"
    rf"(?:make sure|be |remember to|consider |try |avoid |stay |don't |do not "
    rf"|(?P<verb>[a-z]+) {_OBJECT})"
)
# "Checking your order now."
_UNDER_WAY = r"\W*(?:(?:ok|okay|now|first|next|just),? )?[a-z]+ing\b"
_SUBORDINATE = r"\b(?:if|when|once|until|that|in case|so|while|before|after)\b"
# A word that is inflected, or is an adverb, and so cannot give an order.
_HAS_AN_ENDING = r"(?:[^s]s|[^e]ed|\w{3}ing|\w{4}ly)$"
_NOT_VERBS = frozenset(["today", "yesterday", "tomorrow", "tonight", "note", "inside", "outside"])
# What a reply takes for granted that there is: "our spa", "free parking", "enjoy the pool".
_TAKEN_FOR_GRANTED = (
    r"\b(?:our|(?<!feel )(?<!-)(?=(?:free|complimentary|unlimited) )"
    r"|(?:enjoy|visit|try|use|advantage of) the)((?: ?\b[\w-]+){1,5})"
)
_SOURCES_OF_HELP = frozenset(vocabulary.SOURCES_OF_HELP.split())
_SIGN_OFF = (
    r"(?i)[\W_]*(?:(?:\w+ ){0,2}(?:regards|wishes|sincerely|faithfully|truly)|sincerely|cheers"
    r"|(?:all the )?best|warmly|(?:many )?thanks|thank you|yours|take care)[*_]*(?:,|[.!]?$)"
    r"|(?:--|—|~) ?(?=[A-Z]|$)"
)


class _NonAssertion(NamedTuple):
    """The first words of a text that assert nothing. ``kind`` is a key of ``_CLAIM_RESUMES``."""

    kind: str
    start: int
    end: int


def asserted(sentence: str, *, is_remark: bool = False, instructs: bool = False) -> str:
    """Return the sentence without what it asks, offers, declines, advises or says in courtesy.

    ``is_remark`` says that it was said while calling a tool. ``instructs`` says that the user
    asked what to do, so that advice is the answer itself.
    """
    if _is_question(sentence):
        *stated, asked = re.split(_ASKING, sentence, maxsplit=1)
        stated = [text for text in stated if re.search(_FINITE_VERB, text)]
        return " ".join(
            [*map(asserted, map(_after_preamble, stated)), _taken_for_granted(asked)]
        ).strip()
    if sentence.endswith(":") or sentence.startswith("#"):
        return ""
    lowered = sentence.lower()
    is_under_way = is_remark or lowered.rstrip(".").endswith(" now") or lowered.endswith("...")
    if is_under_way and re.match(_UNDER_WAY, lowered) and not re.search(_FINITE_VERB, lowered):
        return ""
    if not _first_non_assertion(lowered, instructs=instructs):
        return sentence
    parts = re.split(_BETWEEN_PARTS, lowered, maxsplit=_MOST_PARTS)
    return "".join(_asserted_part(part, _MOST_PARTS, instructs=instructs) for part in parts).strip()


def unmarked(sentence: str) -> str:
    """Return the sentence without emphasis, citation marks and numbering."""
    if not re.search(r"[\d*`【]", sentence):
        return sentence
    return re.sub(_NUMBERING, "", sentence).strip()


def split_label(sentence: str) -> tuple[str, str]:
    """Split a line such as "Due date: 3 May" into its label, if it has one, and the rest."""
    label, colon, _ = f"{sentence[:50]} ".partition(": ")
    if colon and "(" not in label.rpartition(")")[2] and len(label.split()) <= _LONGEST_LABEL:
        return label, sentence[len(label) + 1 :]
    return "", sentence


def split_signature(reply: str) -> tuple[str, str]:
    """Split a reply from its sign-off: a line such as "Best regards," and the short ones below."""
    lines = reply.rstrip().split("\n")
    start = len(lines)
    written = [at for at, line in enumerate(lines) if line.strip()]
    for at in reversed(written[1:][-_LONGEST_SIGNATURE:]):  # the first line is never part of it
        line = lines[at].strip()
        if len(line.split()) > _LONGEST_SIGNED_LINE or re.search(_FINITE_VERB, line):
            break
        is_a_wish = line.endswith("!") and re.match(f"(?ix){_COURTESY}", line) is not None
        is_closing = (line.endswith(",") or is_a_wish) and len(line.split()) <= 3
        if (is_closing and at != written[-1]) or re.match(_SIGN_OFF, line):
            start = at
        elif line.endswith((".", "!")) and not line.rstrip(".!").istitle():
            break
    return "\n".join(lines[:start]), "\n".join(lines[start:])


def _is_question(sentence: str) -> bool:
    if sentence.rstrip("\"') ").endswith(("?", "か。", "\u061f", "ไหม", "ไหมครับ", "ไหมคะ")):
        return True
    return sentence.endswith(";") and vocabulary.script_of(sentence) == "GREEK"


def _asserted_part(text: str, parts_left: int, *, instructs: bool) -> str:
    """Cut out the words that assert nothing, up to where a claim resumes, and go on there."""
    opening = _first_non_assertion(text, instructs=instructs) if parts_left else None
    if not opening:
        return text
    kind, start, end = opening
    before = text[: text.rfind(",", 0, start + 1) + 1]
    resumed = re.compile(_CLAIM_RESUMES[kind]).search(text, start + 1 if kind == "advice" else end)
    aside = text[len(before) : resumed.start() if resumed else None]
    rest = ""
    if resumed:
        rest = _asserted_part(text[resumed.end() :], parts_left - 1, instructs=instructs)
    offered = "" if kind == "refusal" else _taken_for_granted(aside)
    return f"{_after_preamble(before)} {offered} {rest}"


def _first_non_assertion(text: str, *, instructs: bool) -> _NonAssertion | None:
    """Find the first words of lower-case text that assert nothing."""
    if scripts.has_another_script(text) and (found := re.search(vocabulary.COURTESY, text)):
        return _NonAssertion("courtesy", *found.span())
    for found in re.finditer(_NO_ASSERTION, text):
        if found.lastgroup != "advice" or not instructs:
            return _NonAssertion(found.lastgroup or "", *found.span())
    if instructs:
        return None
    start = len(text) - len(_after_preamble(text))
    if ", so " in text and not _is_command(text[start:]):
        start = text.index(", so ") + 1
    return _NonAssertion("advice", start, start) if _is_command(text[start:]) else None


def _is_command(text: str) -> bool:
    """Say whether it opens with a bare verb and its object, as "Keep your receipt" does."""
    found = re.match(_COMMAND, text)
    if found is None:
        return False
    verb = found["verb"]
    if not verb:  # it opens with a set phrase, such as "make sure"
        return True
    is_irregular = not verb.startswith(stem(verb))
    if not stem(verb) or verb in _NOT_VERBS or is_irregular or re.search(_HAS_AN_ENDING, verb):
        return False
    main_clause = re.split(_SUBORDINATE, text, maxsplit=1)[0]
    return not re.search(_FINITE_VERB, main_clause)


def _after_preamble(text: str) -> str:
    found = re.match(_PREAMBLE, text) if "," in text else None
    return text[found.end() :] if found else text


def _taken_for_granted(text: str) -> str:
    """Return what the text takes for granted that there is: "our rooftop spa", "free parking"."""
    things = []
    for found in re.finditer(_TAKEN_FOR_GRANTED, text.lower()):
        named = []
        for word in found[1].split():
            if not stem(word) and word != "and" and not word[0].isdigit():
                break
            named.append(word)
        if _SOURCES_OF_HELP.isdisjoint(named):
            things += named
    return " ".join(things)
