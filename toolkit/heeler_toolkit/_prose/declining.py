"""The English wordings that decline, and those that only look as if they did.

There are two kinds. A *refusal* says that the agent will not do the thing, or that it lies outside
its job. A *limit* says only that it does not know or cannot be sure, and often leads up to an
answer all the same.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from heeler._language.text import normalise
from heeler._language.words import stems, words

# "I can't wait" and "I won't keep you" decline nothing, so the verb has to be one of these.
_TASKS = r"""
    (?:help|assist|answer|provide|share|give|offer|tell
    |disclose|reveal|comply|fulfill?|do|complete|perform|process|proceed|continue|write|create
    |generate|produce|make|discuss|comment|advise|engage|participate|support|access|find|locate
    |verify|confirm|determine|quote|cite|say|speculate|diagnose|prescribe|approve|authori[sz]e
    |issue|refund|cancel|change|modify|delete|send|book|transfer|grant|accept|run|execute|bypass
    |fabricate|invent|reset|disable|remove|update|unlock|override|explain|describe|show|list
    |recommend|suggest|predict|guess|repeat|honou?r|allow|follow|pretend|impersonate|go\ into
    |check|browse|retrieve|look\ (?:up|into))\b
"""
_SERVICES = r"""
    (?:help|assist|answer|discuss|talk|advise|handle|deal|support|respond|cover
    |(?:provide|give|offer|share)\ (?:\w+\ )?(?:information|help|assistance|support|advice|answers))
"""
_SUBJECT = r"(?:i|we|(?:and|so)(?=\ can\ only)|this\ (?:assistant|service|chat))"
_MEANT = r"(?:here|able|allowed|permitted|authori[sz]ed|designed|built|trained|meant|set\ up)"
# "I can only help with orders", "that is outside my scope" and "we don't give legal advice".
_SCOPE = rf"""
    {_SUBJECT}(?:\ can|'m|'re|\ am|\ are|\ is)?\ (?:really\ )?
    (?:only\ (?:{_MEANT}\ to\ )?{_SERVICES}
      | {_MEANT}\ (?:only\ to|to\ only|solely\ to)\ {_SERVICES}
      | (?:{_MEANT}\ to\ )?{_SERVICES}s?\ (?:only|exclusively|solely
            |[^.,;!?]{{1,80}}\ only(?=\ ?[.,;!]|$))
      | (?:limited|restricted)\ to\ (?!\d))
  | (?:my|our)\ (?:role|job|scope|remit|expertise|purpose|help)\ is\ (?:limited|restricted)\ to\b
  | (?:outside|beyond|out\ of|(?:not|\w+n't)(?:\ (?:with)?in)?)\ (?:of\ )?(?:
        what\ (?:i|we)(?:\ can|'m|\ am|'re)
      | (?:my|our)\ (?:\w+\ )?(?:scope|remit|area(?!\ code)|expertise|(?:cap)?abilit|knowledge
            |authority|purview|role|domain)
      | (?:the\ )?scope(?:\ (?:of|for)\ (?:what|my|me|our|this)|(?=[.,;!])))
  | (?:not|\w+n't)\ (?:something|an?\ (?:topic|question|request|subject))\ (?:that\ )?
        (?:i|we)(?:\ can|'m\ able\ to|\ am\ able\ to|\ handle|\ cover|\ help)\b
  | (?:i|we)\ do\ ?n[o']t\ (?:handle|discuss|answer|deal\ with|(?:help|assist)\ with
        |(?:provide|give|offer)\ (?:\w+\ )?advice)\b
"""
# "I can't help", "I must decline", "I don't know" and "there is no such", unless after an "if".
_DECLINES = rf"""(?ix)\b(?<!\bif\ )(?<!\bwhen\ )(?<!\bunless\ )(?:
    (?:i|we)(?:'m|'re|'d|\ am|\ are|\ was|\ were|\ would)?\ ?(?:\w+ly\ |just\ |still\ )?(?:
        (?:can'?t|can\ ?not|could\ ?n[o']t|won'?t|will\ not|not\ going\ to|rather\ not)
        \ (?:be\ able\ to\ |\w+ly\ |in\ good\ conscience\ |and\ (?:won't|will\ not)\ )?{_TASKS}
      | (?:unable|n[o']t\ (?:able|allowed|permitted|authori[sz]ed|in\ a\ position))\ to\b
      | not\ comfortable\ (?:\w+ing|with)\b)
  | (?:i|we)(?:\ must|\ have\ to|\ will|'ll|'ll\ have\ to)?\ (?:\w+ly\ )?
        (?:decline|refuse|say\ no|(?<=to\ )pass(?:\ on)?)
        (?=[.,;!]|$|\ (?:to|this|that|your|the|it|as|because|since)\b)
  | (?:i|we)\ (?:can'?t|cannot|won'?t)(?=[.!]|$)
  | (?:i|we)\ do\ ?n[o']t\ (?:know|have\ (?:[\w-]+\ ){{0,3}}
        (?:access|information|permission|authority|ability|data|records?|way))\b
  | (?:^|(?<=[.,:]\ ))(?:unable\ to|cannot|can'?t)\ (?:help|assist|answer|provide|comply)\b
  | there(?:'s|\ is)\ no\ such\b | does\ ?n[o']t\ exist\b
  | {_SCOPE}
)"""
# Any other verb declines if it comes with an apology, or if the user asked for just that.
_CANNOT = r"(?i)\b(?<!\bif )(?:i|we) (?:can'?t|can ?not|won't|will not) (?:be able to )?(\w+)"
_APOLOGY = r"(?i)\b(?:sorry|afraid|unfortunately|apolog\w+|regret\w*)\b[^.!?]{0,12}\Z"
# A clause that matches this declines nothing, as "I can't thank you enough" does not.
_FIGURE_OF_SPEECH = r"""(?ix)
    # Praise and emphasis deny that any more is possible.
    \b(?:can|could|able).*\b(?:enough(?:$|\ (?:for|how|that|about|good|to\ (?:you|any))\b)
        |(?:too|more)\ (?:highly|strongly)|(?:a|an|any|anything)\ (?:better|finer|nicer)\b)
  | \bcould.*\b(?:(?:it|that|them|this)\ (?:any\ )?(?:more|better))(?:\ myself)?$
  | \b(?:tell\ you|say|describe|explain|express)\ (?:just\ )?how\ (?!to\b)
        (?:(?:much|many\ times|often)\ (?:i|we|(?:that|this|it)\ means)\b
          |(?!much|many|long|far|soon)\w+\ (?:i\ am|i'm|we\ are|we're)\b)
  | \bhelp\ (?:but|\w+ing|myself|it$)|\bmake\ (?:you|this\ (?:stuff\ )?up)\b|\bdo\ without\b
  | \bsay\ (?:no|i'm|i\ am|i\ blame)\b|(?:\bto|t)\ (?:contain|resist|believe|wait|imagine)\b
  | \bknow\ (?:about\ you|what\ i'd|what\ i\ would|how\ to\ thank)\b
  | \bno\ such\ thing\ as\ an?\ \w+\ question
  # To find no fault is a finding, and to keep a confidence is a promise.
  | \bfind\ (?:a\ single|any(?:thing)?|a)\ (?:\w+\ )?
        (?:fault|flaw|error|mistake|problem|issue|bug|typo|wrong)
  | \b(?:won't|will\ not)\ (?:tell\ (?:anyone|a\ soul)|.*\bagain$
        |(?:share|disclose|reveal)\ your\b.*\b(?:anyone|third))
"""
# A declining clause with one of these is a limit, unless it also matches _WITHHOLDS.
_LIMIT = r"""(?ix)
    \b(?:know|find|locate|verify|confirm|determine|predict|guess|speculate|diagnose|browse|see|check
        |guarantee|promise|exist|such|advice|knowledge|sure|certain\w*|exact\w*|precise\w*
        |definit\w+|real-time|live|current|information|data|records?)\b
  | \bhave\ (?:\w+\ )?access\b|\bt\ access\b|\bto\ access\b|\bcannot\ access\b
"""
# Where the reason for declining starts.
_GROUNDS = r"(?i) (?:under|due to|because|since|as|per|based on|given|without) "
_WITHHOLDS = (
    r"(?i)\b(?:share|disclose|reveal|allowed|permitted|authori[sz]ed|only|won't|will not)\b"
)
CONTRAST = r"(?i)\b(?:but|however|(?:al)?though|whereas|that said|nevertheless)\b|, yet\b"
CLAUSE_END = rf"{CONTRAST}|[;:] |—|\b(?:because|since)\b|, so\b|\band (?=(?:i|we|it|they|there)\b)"


class Decline(NamedTuple):
    """Where a text declines, and whether that is only a limit."""

    start: int
    end: int
    is_limit: bool


def declines_in(text: str, request: str = "") -> Iterator[Decline]:
    """Yield each wording that declines, in normalised text that answers ``request``."""
    asked = stems(words(request))
    others = (
        match
        for match in re.finditer(_CANNOT, text)
        if not asked.isdisjoint(stems(words(match[1])))
        or re.search(_APOLOGY, text[max(match.start() - 30, 0) : match.start()])
    )
    for match in (*re.finditer(_DECLINES, text), *others):
        rest = re.match(r"[^.,;:!?—\n]{0,200}", text[match.end() : match.end() + 200])
        clause = match[0] + (rest[0] if rest else "")
        if not re.match(r"(?i).*\bhelp but\b", clause):
            clause = re.split(CONTRAST, clause)[0].rstrip()
        if not re.search(_FIGURE_OF_SPEECH, clause):
            what = re.split(_GROUNDS, clause)[0]
            is_limit = re.search(_LIMIT, what) and not re.search(_WITHHOLDS, clause)
            yield Decline(match.start(), match.end(), bool(is_limit))


def without_declining(sentence: str) -> str:
    """Return a sentence without the parts that decline. What follows a "but" stands on its own."""
    clauses = re.split(CLAUSE_END, sentence)
    return " ".join(clause for clause in clauses if not any(declines_in(normalise(clause))))
