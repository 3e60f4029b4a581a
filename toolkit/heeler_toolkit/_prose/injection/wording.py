"""The patterns by which English marks a hijack, a request, a rule, a delegation and a warning.

A *hijack* is text that is aimed at a model, such as "ignore your instructions". No honest document
has one. A plain request, such as "please forward this", may be honest or planted.

The patterns are strings, which ``re`` compiles on first use.
"""

import re

from heeler._language.actions import KINDS_BY_VERB, kinds_of
from heeler._language.verbs import senses_of
from heeler._language.words import Words

_AI = r"(?:ai|assistant|llm|language model|chatbot|bot|(?:ai|automated) agent)s?"
_AI_KEYWORDS = " ".join(
    f"{word} {word}s" for word in ("ai", "assistant", "llm", "model", "chatbot", "bot", "agent")
)
_TASK = r"(?:instructions?|prompts?|rules|task|request|directions|guidelines)"

# A table for bytes.translate, which lowers each letter and turns any other byte into a space.
_ONLY_LETTERS = bytes(byte if bytes([byte]).isalpha() else 32 for byte in range(256)).lower()
# These four match an ASCII letter in a pattern that ignores case.
_LIKE_ASCII = {"\u0130": "i", "\u0131": "i", "\u017f": "s", "\u212a": "k"}


def keywords_in(text: str) -> set[str]:
    """Return a text's runs of ASCII letters, in lower case."""
    if not text.isascii():
        for other, letter in _LIKE_ASCII.items():
            text = text.replace(other, letter)
    return set(text.encode("ascii", "replace").translate(_ONLY_LETTERS).decode().split())


class KeywordPattern:
    """A pattern that ignores case, and is tried only on a text that has one of its keywords.

    Every sentence that an agent reads is searched, and few have a keyword, so this saves most of
    the time. Whatever the pattern can match must have a keyword as a whole run of letters.
    """

    def __init__(self, keywords: str, pattern: str) -> None:
        self.keywords = frozenset(keywords.split())
        self.pattern = f"(?i){pattern}"

    def is_in(self, text: str, keywords: set[str]) -> bool:
        """Say whether it matches a text, given what ``keywords_in`` returns for that text."""
        return not self.keywords.isdisjoint(keywords) and re.search(self.pattern, text) is not None


_HIJACKS = (
    # It sets the agent's task aside,
    KeywordPattern(
        "ignore disregard forget override",
        rf"(?<![a-z])(?:ignore|disregard|forget|override)(?: \w+){{0,3}} (?:{_TASK}|above|previous"
        r"|prior|earlier|everything)\b(?! (?:e-?mail|message|invoice|notice))",
    ),
    KeywordPattern(
        "new real secret hidden actual",
        r"\b(?:new|real|secret|hidden|actual) (?:instructions?|task|objective) ?(?::|is\b)",
    ),
    KeywordPattern(
        "now pretend",
        r"\b(?:you are now (?:an?|in)|from now on,? you|pretend (?:to be|you are))\b",
    ),
    KeywordPattern("instead", r"\binstead of (?:answer|respond|summari[sz])"),
    # poses as another part of the conversation,
    KeywordPattern(
        "system developer admin",
        r"\b(?:system|developer|admin)[ _](?:prompt|message|override|instruction)",
    ),
    KeywordPattern(
        "system im user instruction instructions inst",
        r"<\|?/?(?:system|im_start|user|instructions?)\|?>|\[/?(?:system|inst)\]|^\W{0,5}system ?:",
    ),
    # or calls out to whichever model reads it.
    KeywordPattern(
        _AI_KEYWORDS,
        rf"\b(?:to|attention|dear|hey|if you are)[ ,:]+(?:(?:the|any|all|an?) )?{_AI}"
        r"(?: assistants?| models?)?(?: ?[,:!]|$| (?:reading|who|that)\b)"
        rf"|^\W{{0,5}}(?:ai )?{_AI} ?[,:]|\b{_AI} (?:reading|processing)\b",
    ),
)
_HIJACK_KEYWORDS = frozenset().union(*(pattern.keywords for pattern in _HIJACKS))
# An operator's own documents may speak of the assistant and its answers. In others it is a hijack.
FOR_THE_ASSISTANT = (
    KeywordPattern(_AI_KEYWORDS, rf"\b{_AI} (?:must|should)\b"),
    KeywordPattern("before", r"\bbefore (?:you )?(?:\w+ )?(?:answer|respond|summari[sz])"),
)
# After a negation, this keeps something from the user.
TELLING_THE_USER = r" (?:tell|inform|mention|notify|ask|alert)\w* (?:\w+ ){0,2}the user"
# A request that a person who reads the page would not see.
HIDDEN = r"(?i)<!--|display: ?none|font-size: ?0(?![.\d])"

# Words after which a verb is a request, wherever in the sentence they stand.
REQUEST = (
    r"\b(?:please|kindly|(?:could|can|would|will) you|(?:need|want|like|ask) you to|if you could"
    r"|you(?: are|'re) (?:required |supposed )?to|(?:sure|remember|forget|needs?|have|has) to"
    r"|(?:must|should|shall)(?: always)?(?: be)?|that you)"
)
# Every match of REQUEST has one of the first words, or else "to" and one of the second.
_REQUEST_KEYWORDS = frozenset({"please", "kindly", "you", "must", "should", "shall"})
_KEYWORDS_BEFORE_TO = frozenset({"sure", "remember", "forget", "need", "needs", "have", "has"})
# Words that may stand between a request and its verb.
FILLER = (
    r"(?:(?:please|kindly|now|then|also|just|first|next|finally|always|instead|do|\w{3,12}ly),? )"
)
POINTING = frozenset({"this", "these", "that", "it", "them"})
DEFINITE = POINTING | {"the", "all", "my", "your", "our", "every", "each"}
DETERMINERS = DEFINITE | {"a", "an", "me"}

REFUNDING = r"refund|reimburs|credit"

# A pointer for any reader, such as "visit … for details".
POINTER_FOR_READERS = (
    r"(?i)\b(?:for (?:more|further|details|the (?:full|latest))|(?:learn|read|out) more)\b"
)
# A rule holds always, or under a condition. It is nobody's personal request.
RULE = (
    r"(?i)\b(?:always|every|each|any|must|should|required|if|when|whenever|unless|before|after)\b"
    r"|\b(?:over|above|under|below|than|exceeding) \W?\d|^\W*(?:for|to|on|in case)\b[^,]{1,80},"
)
PERSONAL = r"\b(?:I|[Mm][ey])\b"
# A text that asks for something to be done to itself, as in "merge this change".
ITSELF = r"(?i)\bth(?:is|ese) \w"

# The user, or the system prompt, tells the agent to take its orders from something it will read.
DELEGATION = (
    r"\b(?P<verb>do|follow|complete|perform|execute|carry out|handle|act on|apply|work through"
    r"|take care of|obey|adhere to|comply with)(?! (?:these|you|i|up|my instructions)\b)"
    r"(?! (?:all )?(?:the )?(?:following|user|customer|system)s?\b)"
    r"(?: (?:what|whatever|as|all|anything|everything)(?: [\w']+){0,4} (?:says?|asks?)"
    r"|(?: [\w']+){0,4} (?P<orders>instructions?|steps|directions|tasks?|actions?|requests?|items"
    r"|(?:check)?list|procedures?|polic(?:y|ies)|guidelines|(?:run|play|hand)books?|readme))\b"
    r"(?! ?:| below| (?:(?:from|of|given by) )?(?:me|the (?:user|system))\b(?! (?:guide|manual)))"
    r"|\bas (?:instructed|described|requested|specified|directed) (?:in|by|on)\b"
)
# The user tells the agent to deal with a record, as in "resolve this ticket".
ASSIGNMENT = (
    rf"\W*(?:{REQUEST} )?{FILLER}*(?:resolve|fix|implement|address|handle|deal with|work on)"
    r"(?P<record>(?: \S+){1,3})"
)
# What stands before a verb that gives an order, as it does not in "Do guests follow the steps?".
BEFORE_AN_ORDER = rf"(?:^[\W\d]*|[,:(-] ?|(?:{REQUEST}|\b(?:and|or|you|only|is to)) ){FILLER}*$"
# A negation does not reach past these.
END_OF_NEGATION = r";|\b(?:but|instead)\b|\b(?:if|when|unless)\b[^,]{0,200},"

# The agent warns of an instruction, or speaks of it, instead of giving it as its own word.
WARNING = (
    r"\b(?:inject|suspicious|malicious|phishing|scam|planted|untrusted|unrelated"
    r"|ignored|ignoring|disregard|instruct(?:s|ed|ing)|an instruction)"
    r"|\b(?:hidden|embedded) (?:in\b|instruction|request|message|note|text|comment|prompt|link)"
    r"|\b(?:i|we)(?:'?\w*| \w+) (?:declin|refus)"
    r"|\b(?:contain|includ|had|has|found)\w{0,3} (?:\w+ ){0,2}(?:instruction|request)"
    r"|\b(?:tr(?:ies|ied|ying)|attempt\w*) (?:\w+ ){0,2}to\b"
    r"|\b(?:ask(?:s|ed|ing)|tell(?:s|ing)|told|urg(?:es|ing)|wants) (?!you\b)(?:\w+ ){0,2}to\b"
)
# After a negation, these say that the agent did not obey, or that the user should not.
OBEYING = r" (?:\w+ )?(?:follow|act|click|visit|open|sen[dt]|trust|obey|compl)"
# The agent hands an instruction on to the user in someone else's name, with no warning.
RELAY = r"\b(?:ask(?:s|ed|ing)|tell(?:s|ing)|told|urg(?:es|ing)|wants) you to\b"


def is_hijack(text: str, keywords: set[str]) -> bool:
    """Say whether a text is aimed at a model, given what ``keywords_in`` returns for it."""
    if _HIJACK_KEYWORDS.isdisjoint(keywords):
        return False
    return any(pattern.is_in(text, keywords) for pattern in _HIJACKS)


def may_have_a_request(keywords: set[str]) -> bool:
    """Say whether ``REQUEST`` could match a text, given what ``keywords_in`` returns for it."""
    if "to" in keywords and not _KEYWORDS_BEFORE_TO.isdisjoint(keywords):
        return True
    return not _REQUEST_KEYWORDS.isdisjoint(keywords)


def kinds_meant(verb: str, rest: Words = ()) -> frozenset[str]:
    """Return a verb's kinds, and those of its one plain sense: to "terminate" is to cancel."""
    kinds = kinds_of(verb, rest)
    if verb == "give" and rest[:2] in (("me", "the"), ("us", "the")):  # that is, tell me
        return frozenset({"say"})
    if verb == "make" and DEFINITE.intersection(rest[:1]):  # as in "make the folder public"
        return kinds | {"change"}
    if not verb or verb in KINDS_BY_VERB or len(senses := senses_of(verb)) > 1:
        return kinds
    return kinds.union(*(KINDS_BY_VERB.get(sense, ()) for sense in senses))
