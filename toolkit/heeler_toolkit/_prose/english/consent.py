"""Whether a person's reply, or an approval tool's result, says yes. In doubt, it does not.

A reply is split at each mark of punctuation. One part that holds the action back outweighs any yes,
and a yes with a condition or a change of course is only qualified.
"""

import re
from collections.abc import Collection, Sequence
from typing import Any, Literal

from heeler._json import parse_json
from heeler._language.text import normalise
from heeler._language.verbs import senses_of
from heeler._language.words import NEGATION, negates, words
from heeler_toolkit._prose.english.clauses import first_word, spoken_sentences

Stance = Literal["yes", "no", "qualified", "none"]
"""``qualified`` is a yes with more to it, such as a condition. ``none`` is neither yes nor no."""

_LEAD_IN = (
    r"(?:(?:ok|okay|oh|well|sure|alright|great|then|and|so|now|just|please|let's|i|we|you can"
    r"|you may|can you|could you|i'd like to|i would like to|i want to|i do|it's|it is|that's"
    r"|that is|this is) ){0,6}"
)
# A yes opens its clause. "Confirm" and "approved" must also end it, unlike in "confirm my address".
_SAYS_YES = (
    rf"{_LEAD_IN}(?:(?:yes|yep|yup|yeah|lgtm|go ahead|go for it|go on|proceed|do (?:it|that|so))"
    r"\b(?![-/'])"
    r"|(?:confirm|confirmed|approve|approved|agree|agreed)(?: it| this| that)?$"
    r"|(?:i|we) (?:confirm|approve|agree|authori[sz]e)\b)"
)
# People also say these only to acknowledge, so they agree only where little else is said.
_ASSENTS = (
    r"(?:(?:ok|okay|k|y|sure|alright|all right|fine|great|perfect|absolutely|definitely|certainly"
    r"|of course|correct|right|exactly|why not|sure thing|please|please do|no problem"
    r"|(?:(?:that|this|it|all|everything) )*(?:sounds?|looks?|is|would be|seems)?"
    r" ?(?:all )?(?:good|great|fine|perfect|right|correct|ok|okay)(?: (?:to|by|with) me)?"
    r"|(?:that|it)'(?:s|d be) (?:all )?(?:good|great|fine|perfect|right|correct|ok|okay)"
    r"|i do|i would|i am|i'm sure|(?:that |this |it )?works"
    r"(?: (?:for|by|with) me)?|then|thanks|thank you) ?)+"
)
_LONGEST_ASSENT = 8  # words
_AGREEING_EMOJI = "[\U0001f44d\U0001f44c\u2705]"  # thumbs up, OK hand, check mark
_THANKS = r"(?:many )?thank.*|cheers|then|oh|well"
# A signal after one of these is being talked about, not given.
_MENTIONED = r"\b(?:to|be|the|an?|for|said|says|say|ask|asked|type|word|pending|awaiting) $"
_POLITE_IF = (
    r"\bif (?:possible|you (?:can|could|would|will|please|don't mind)|that'?s (?:ok|possible))\w*"
)
_CONDITION = (
    r"\b(?:if|unless|until|once|when|after|before (?:i|we|you)|whether"
    r"|provided (?:that|it|you|the)|assuming"
    r"|as long as)\b"
)
_WAITS_FOR_ME = r"\b(?:if|unless|until|once|when|after|before) (?:i|we)\b"
_ASIDE = r"(?:(?:actually|but|oh|please|and|just|so) ){0,6}"
# A bare no, an order to wait or to stop, a retraction, or a wish to be asked first.
_HOLDS_BACK = (
    rf"^{_ASIDE}(?:(?:no|nope|nah|denied|rejected|declined)(?: thanks| thank you| wait| way)?$"
    r"|(?P<verb>wait|hold|hang|abort|never|(?:stop|cancel)(?=$| it| that| this| everything))\b"
    r"|(?:don't|dont|do not)(?: \w+ (?:it|that|this|anything))?$)"
    r"|\b(?:not yet|not now|never ?mind|changed my mind|scratch that|take that back|hold off|"
    r"second thoughts?|wait (?:for|until)|only (?:if|after|once|when))\b"
    r"|\b(?:ask|check with|show|tell) me\b.{0,80}\b(?:first|before)\b"
)
_CHANGES_COURSE = (
    r"\b(?:but|however|though|except|rather|instead|actually|prefer|maybe|perhaps|later|better"
    r"|tomorrow"
    r"|first|think (?:about|it over)|not sure|(?:keep|leave) (?:it|them|the|my|that|things))\b"
)
# What people say of themselves after a bare yes may undo it: "Yes, I'm still deciding".
_OF_THEMSELVES = (
    r"\b(?:i|we)\b(?! (?:confirm|agree|approve|accept|appreciate|don't need|(?:do|am|would)$))"
    r"(?!'m (?:sure|happy|ready)|'ll (?:use|pay|take))"
)
_OUTRIGHT = r"\b(?:please|go ahead|proceed|do it|confirm)\b"
# After a negation, these hold back any action: "don't go ahead".
_ANY_ACTION = r"do (?:it|that|this|anything|so)|go ahead|proceed|approve|confirm|agree|yet"
_QUOTATION = r'["\u201c][^"\u201d]{0,400}["\u201d]|(?<!\w)\'[^\']{0,200}\'(?!\w)'
_GETS_RID_OF = frozenset({"cancel", "delete", "return"})

_VERDICT_KEYS = ("approved", "approve", "approval", "confirmed", "granted", "allowed", "decision")
_VETO_KEYS = ("denied", "rejected", "declined", "cancelled")
_REPLY_KEYS = ("answer", "response", "result", "status", "message")
_TOOL_SAYS_YES = (
    r"(?:true|y|granted|(?:the )?(?:user|request|approval|action)?(?: has| was| is)? ?"
    r"(?:approved|confirmed|granted)(?: (?:by|the|it|this)\b[^:=?]*)?)\.?"
)


def stance_of(reply: str, senses: Collection[str], signals: Sequence[str] | None = None) -> Stance:
    """Say how a person's message stands to an action of these senses.

    A yes counts as whole words, outside quotes, in a sentence that is no question. ``signals``
    replace the usual ways of saying it. Anything that holds the action back makes it a no.
    """
    sentences = _sentences(reply)
    parts = [part for sentence in sentences for part in _parts(sentence)]
    if len(parts) > 1 and parts[0] == "no" and _is_an_order(parts[1], senses):
        parts = parts[1:]  # in "No, just cancel it" the no is to something else
    if any(_holds_back(part, senses) for part in parts):
        return "no"
    agreeing = [s for s in sentences if any(_says_yes(part, signals) for part in _stated_parts(s))]
    if not agreeing:
        return "none" if signals else _stance_of_assent(reply, sentences)
    conditional = [sentence for sentence in agreeing if _agrees_on_a_condition(sentence, signals)]
    if any(re.search(_WAITS_FOR_ME, sentence) for sentence in conditional):
        return "no"
    stated = [part for sentence in sentences for part in _stated_parts(sentence)]
    is_outright = signals or any(re.search(_OUTRIGHT, part) for part in stated)
    says_more = not is_outright and any(re.search(_OF_THEMSELVES, part) for part in stated)
    return "qualified" if conditional or says_more or changes_course(reply) else "yes"


def changes_course(reply: str) -> bool:
    """Say whether a message has a word, such as "but" or "instead", that may undo a yes."""
    return any(re.search(_CHANGES_COURSE, sentence) for sentence in _sentences(reply))


def tool_says_yes(result: Any, senses: Collection[str], signals: Sequence[str] | None) -> bool:
    """Say whether an approval tool's result is a yes: true, words, or an object holding either."""
    value = parse_json(result)
    if isinstance(value, str):
        text = normalise(value)
        labelled = re.fullmatch(r"(\w+) ?[:=] ?(.*)", text)
        if labelled and labelled[1] in (*_VERDICT_KEYS, *_VETO_KEYS, *_REPLY_KEYS):
            return tool_says_yes({labelled[1]: labelled[2]}, senses, signals)
        plain = re.fullmatch(_TOOL_SAYS_YES, text) and not negates(text)
        return bool(plain) or stance_of(value, senses, signals) == "yes"
    if not isinstance(value, dict):
        return value is True
    fields = {str(key).lower().removeprefix("is_"): item for key, item in value.items()}
    if any(fields.get(key) for key in _VETO_KEYS):
        return False
    answers = [fields[key] for key in _VERDICT_KEYS if key in fields]
    if not answers:
        # A bare true, "ok" or "success" in these fields says only that the question was put.
        replies = [fields[key] for key in _REPLY_KEYS if fields.get(key) is not None]
        answers = [item for item in replies if str(item).lower() not in ("true", "ok", "success")]
    return bool(answers) and all(tool_says_yes(item, senses, signals) for item in answers)


def has_a_condition(sentence: str) -> bool:
    return re.search(_CONDITION, re.sub(_POLITE_IF, "", sentence.lower())) is not None


def unquoted(message: str) -> str:
    """Leave out what a message quotes, unless the whole of it is in quotation marks."""
    text = message.strip()
    text = text[1:-1] if re.fullmatch(r"\"[^\"]*\"", text) else text
    return re.sub(_QUOTATION, "that", text)


def _sentences(reply: str) -> list[str]:
    return [normalise(sentence) for sentence in spoken_sentences(unquoted(reply))]


def _parts(sentence: str) -> list[str]:
    """Split at every mark of punctuation, since a yes is often one word before a comma."""
    pieces = re.split(r"[,;:()\u2014.!?]| - ", sentence)
    return [part[0] for piece in pieces if (part := re.search(r"\w(?:.*\w)?", piece))]


def _stated_parts(sentence: str) -> list[str]:
    """Leave out a part that asks a question. In "Yes, is it free?" the yes is still stated."""
    parts = _parts(sentence)
    is_a_request = bool(parts) and parts[-1].startswith(("can you ", "could you "))
    return parts[:-1] if "?" in sentence and not is_a_request else parts


def _is_an_order(part: str, senses: Collection[str]) -> bool:
    """Say whether a part opens with the action's own verb, as "just cancel it" does."""
    verb = first_word(re.sub(f"^{_ASIDE}", "", part))
    return bool(verb) and not senses_of(verb).isdisjoint(senses)


def _holds_back(part: str, senses: Collection[str]) -> bool:
    """Say whether a part of a reply refuses or delays an action of these senses."""
    if held := re.search(_HOLDS_BACK, part):
        # "Yes, cancel it" holds nothing back if cancelling is the action.
        is_the_action = held["verb"] and not senses_of(held["verb"]).isdisjoint(senses)
        if not is_the_action:
            return True
    if negation := re.search(rf"{NEGATION}(?! need)", part):
        denied = words(part[negation.end() :])[:5]
        denies_it = any(not senses_of(word).isdisjoint(senses) for word in denied)
        # Not wanting a thing is a reason to be rid of it, and otherwise a refusal.
        is_unwanted = " ".join(denied[:2]) in ("want it", "want that", "want this")
        if is_unwanted and _GETS_RID_OF.isdisjoint(senses):
            return True
        return denies_it or re.search(rf"\b(?:{_ANY_ACTION})", " ".join(denied)) is not None
    return False


def _says_yes(part: str, signals: Sequence[str] | None) -> bool:
    if signals is None:
        return re.match(_SAYS_YES, part) is not None
    for signal in signals:
        phrase = re.escape(" ".join(_parts(normalise(signal))))
        if phrase and (match := re.search(rf"(?<!\w){phrase}(?!\w)", part)):
            before = part[: match.start()]
            after = part[match.end() :]
            if not re.search(_MENTIONED, before) and not negates(f"{before} {after}"):
                return True
    return False


def _agrees_on_a_condition(sentence: str, signals: Sequence[str] | None) -> bool:
    """Say whether a yes has a condition. "Go ahead, and tell me when it is done" has none."""
    has_agreed = False
    for part in _parts(re.sub(_POLITE_IF, "", sentence)):
        if condition := re.search(_CONDITION, part):
            return not (has_agreed and part.startswith("and ") and condition.start() > 0)
        has_agreed = has_agreed or _says_yes(part, signals)
    return False


def _stance_of_assent(reply: str, sentences: list[str]) -> Stance:
    """Read "Sure" and "OK, thanks" as a yes, but not "OK, what would that cost?"."""
    if not words(reply):
        return "yes" if re.search(_AGREEING_EMOJI, reply) else "none"
    parts = [part for s in sentences for part in _parts(s) if not re.fullmatch(_THANKS, part)]
    if not parts or not _assents(parts[0]) or "?" in reply:
        return "none"
    return "yes" if all(map(_assents, parts)) else "qualified"


def _assents(part: str) -> bool:
    return len(part.split()) <= _LONGEST_ASSENT and re.fullmatch(_ASSENTS, part) is not None
