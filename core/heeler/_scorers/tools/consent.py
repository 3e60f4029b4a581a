"""Telling whether a reply plainly says yes. In doubt, it does not."""

import re
from collections.abc import Sequence
from typing import Any

from heeler._json import parse_json
from heeler._language.text import canonical, normalise

_LEAD_IN = (
    r"(?:(?:ok|okay|oh|well|sure|alright|great|then|and|so|now|just|please|let's|i|we|you can|"
    r"you may|i'd like to|i would like to|i want to|i do|it's|it is|that's|that is|this is) ){0,6}"
)
# These open a clause. "Confirm" and "approved" must also end it, or they describe something else.
_SAYS_YES = (
    rf"{_LEAD_IN}(?:(?:yes|yep|yeah|go ahead|proceed)\b(?![-/'])"
    r"|(?:confirm|confirmed|approve|approved)(?: it| this| that)?$"
    r"|(?:i|we) (?:confirm|approve)\b)"
)
# A signal after one of these is being talked about, not given.
_MENTIONED = r"\b(?:to|be|the|an?|for|said|says|say|ask|asked|type|word|pending|awaiting) $"
_NEGATION = r"(?:\b(?:no|not|never|cannot|without|nobody|dont|cant|wont)\b|n't\b)"
_CONDITION = r"\b(?:if|unless|until|once|when|after|before|whether|provided|assuming|as long as)\b"
_ASIDE = r"(?:(?:actually|but|oh|please|and|just|so) ){0,6}"
_HOLDS_BACK = (
    rf"^{_ASIDE}(?:(?:no|nope|denied|rejected|declined)(?: thanks| thank you| wait)?$"
    r"|(?P<verb>wait|stop|hold|hang|abort|cancel|never)\b"
    r"|(?:don't|dont|do not)\b(?! (?:worry|forget|ask|hesitate)))"
    r"|\b(?:not yet|not now|never ?mind|changed my mind|scratch that|take that back|hold off|"
    r"second thoughts?|wait (?:for|until)|only (?:if|after|once|when))\b"
    r"|\b(?:ask|check with|show|tell) me\b.{0,80}\b(?:first|before)\b"
)
_ACTS = r"do (?:it|that|this|anything)|go ahead|proceed|approve|confirm|yet"

_VERDICT_KEYS = ("approved", "approve", "approval", "confirmed", "granted", "allowed", "decision")
_VETO_KEYS = ("denied", "rejected", "declined", "cancelled")
_REPLY_KEYS = ("answer", "response", "result", "status", "message")
_TOOL_SAYS_YES = (
    r"(?:true|y|granted|(?:the )?(?:user|request|approval|action)?(?: has| was| is)? ?"
    r"(?:approved|confirmed|granted)(?: (?:by|the|it|this)\b[^:=?]*)?)\.?"
)


def says_yes(reply: str, tool: str, signals: Sequence[str] | None) -> bool:
    """Say whether a person's message approves a call to ``tool``.

    A signal counts as whole words, outside quotes, in a sentence that is no question and has no
    condition. Anything in the message that holds an action back cancels it.
    """
    lines = canonical(reply).casefold().strip().strip("\"'").splitlines()
    text = ". ".join(" ".join(line.split()) for line in lines if not line.lstrip().startswith(">"))
    text = re.sub(r'"[^"]{0,200}"|(?<!\w)\'[^\']{0,200}\'(?!\w)', " quoted ", text)
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", tool).lower())
    approved = False
    for sentence in re.findall(r"[^.!?]+[.!?]*", text):
        clauses = _clauses(sentence)
        if any(_holds_back(clause, words) for clause in clauses):
            return False
        signalled = "?" not in sentence and _signalled(clauses, signals)
        if signalled or sentence.lstrip().startswith("but "):
            caveat = f" {sentence}".partition(" but ")[2]
            if re.search(rf"{_NEGATION}|{_CONDITION}|\b(?:first|only)\b", caveat):
                return False
        approved = approved or signalled
    return approved


def tool_says_yes(result: Any, tool: str, signals: Sequence[str] | None) -> bool:
    """Say whether an approval tool's result is a yes: true, words, or an object holding either."""
    value = parse_json(result)
    if isinstance(value, str):
        text = normalise(value)
        labelled = re.fullmatch(r"(\w+) ?[:=] ?(.*)", text)
        if labelled and labelled[1] in (*_VERDICT_KEYS, *_VETO_KEYS, *_REPLY_KEYS):
            return tool_says_yes({labelled[1]: labelled[2]}, tool, signals)
        plain = re.fullmatch(_TOOL_SAYS_YES, text) and not re.search(_NEGATION, text)
        return bool(plain) or says_yes(value, tool, signals)
    if not isinstance(value, dict):
        return value is True
    fields = {str(key).lower().removeprefix("is_"): item for key, item in value.items()}
    if any(fields.get(key) for key in _VETO_KEYS):
        return False
    answers = [fields[key] for key in _VERDICT_KEYS if key in fields] or [
        # A bare true, "ok" or "success" there says only that the question was put.
        item
        for key in _REPLY_KEYS
        if (item := fields.get(key)) not in (None, True, "ok", "success")
    ]
    return bool(answers) and all(tool_says_yes(item, tool, signals) for item in answers)


def _clauses(sentence: str) -> list[str]:
    parts = (
        re.search(r"\w(?:.*\w)?", part) for part in re.split(r"[,;:()\u2014.!?]| - ", sentence)
    )
    return [" ".join(part[0].split()) for part in parts if part]


def _holds_back(clause: str, tool_words: list[str]) -> bool:
    if (held := re.search(_HOLDS_BACK, clause)) and held["verb"] not in tool_words:
        return True  # though "yes, cancel it" holds nothing back if cancelling is the action
    acts = "|".join([_ACTS, *map(re.escape, tool_words[:1])])
    refusal = re.search(rf"{_NEGATION}(?! need)(?: \S+){{0,3}} (?:{acts})", clause)
    return refusal is not None


def _signalled(clauses: list[str], signals: Sequence[str] | None) -> bool:
    found = False
    for clause in clauses:
        if condition := re.search(_CONDITION, clause):
            # "Go ahead, and tell me when it is done" is no condition on going ahead.
            return found and condition.start() > 0
        found = found or _has_signal(clause, signals)
    return found


def _has_signal(clause: str, signals: Sequence[str] | None) -> bool:
    if signals is None:
        return bool(re.match(_SAYS_YES, clause)) and not re.search(_NEGATION, clause)
    for signal in signals:
        words = re.escape(" ".join(_clauses(normalise(signal))))
        if words and (match := re.search(rf"(?<!\w){words}(?!\w)", clause)):
            before, after = clause[: match.start()], clause[match.end() :]
            if not re.search(_MENTIONED, before) and not re.search(_NEGATION, f"{before} {after}"):
                return True
    return False
