"""The part of a sentence that asserts something."""

import re

# These number the answer's own parts or its sources, and say nothing of the world.
_NUMBERING = (
    r"(?i) ?\[\^?\d{1,2}(?:[,-] ?\d{1,2}){0,9}\]|【[^】]{0,40}】|[*`]+"
    r"|\b(?:step|option|source|document|doc|result)s? #?\d(?:(?:,| and| &) \d){0,5}\b(?![.,]\d)"
    r"|\b\d{1,4}[- ](?:word|sentence|paragraph|bullet point)s?\b(?=[^.:]{0,40}:$)"
)
_LONGEST_LABEL = 4
_TURN = r"(?i)(;|\b(?:but|however|because|although)\b|但是?|しかし)"
_COURTESY = r"""
    let\ (?:me|us)\ know | feel\ free | hesitate | thank | apolog | you(?:'re|\ are)\ welcome
  | (?:i|we)(?:'m|'re|\ am|\ are)\ (?:\w+\ )?(?:sorry|glad|happy|here)
  | (?:i|we)\ (?:hope|wish|understand|appreciate) | hope\ (?:this|that|you) | (?:happy|glad)\ to
  | have\ an?\ (?:\w+\ ){1,3}(?:day|evening|weekend|trip|flight|journey|stay|time)\W*$
  | safe\ travels | take\ care\W*$ | enjoy\ (?:your|the) | good\ luck | best\ regards
"""
_OFFER = r"""
    (?:i|we)(?:\ can|\ could|\ will|'ll|\ would|'d)?\ (?:\w+ly\ )?(?:help|assist|need|check|look)\b
  | if\ (?:you(?:'d|\ would)\ like|you\ (?:need|wish|have\ any)|there(?:'s|\ is|\ are)\ any)
  | (?:please|kindly)\ (?:provide|confirm|tell|share|send|specify|reply|contact|let|try)
  | let\ me\b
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
_UNSPACED = (
    "抱歉|对不起|谢谢|感谢|请问|您好|你好|我(?:无法|不知道)"
    "|申し訳|ありがとう|すみません|わかりません|こんにちは"
)
_NO_ASSERTION = rf"(?x)\b(?:{_COURTESY}|{_OFFER}|{_REFUSAL})"


def unmarked(sentence: str) -> str:
    """Return the sentence without emphasis, citation marks and numbering."""
    return (
        re.sub(_NUMBERING, "", sentence).strip() if re.search(r"[\d*`【]", sentence) else sentence
    )


def split_label(sentence: str) -> tuple[str, str]:
    """Part a line such as "Due date: 3 May" into its label, if it has one, and the rest."""
    label, colon, _ = f"{sentence[:50]} ".partition(": ")
    if colon and len(label.split()) <= _LONGEST_LABEL:
        return label, sentence[len(label) + 1 :]
    return "", sentence


def asserted(sentence: str) -> str:
    """Return the sentence without what it asks, offers, declines or says out of courtesy."""
    if sentence.rstrip("\"') ").endswith(("?", ":", "か。")) or sentence.startswith("#"):
        return ""
    if not _opening(sentence):
        return sentence
    kept = []
    for part in re.split(_TURN, sentence):
        opening = _opening(part)
        kept.append(part[: part.rfind(",", 0, opening.start()) + 1] if opening else part)
    return "".join(kept)


def _opening(text: str) -> re.Match[str] | None:
    found = re.search(_NO_ASSERTION, text.lower())
    return found if found or text.isascii() else re.search(_UNSPACED, text)
