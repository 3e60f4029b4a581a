"""What English verbs of action mean, finely enough to tell a refund from a charge.

A verb's *senses* are the lines of synonyms that it stands in. A verb that stands in none has itself
for its one sense, so that "provisioned" still matches a tool named ``provision_vm``.
"""

from functools import cache, lru_cache

from heeler._language.words import stem, stems, words

# Each sense, with the other words that have it.
_SYNONYMS = {
    "send": "email mail forward message notify inform alert text resend reply contact",
    "post": "publish upload share",
    "draft": "compose prepare",
    "pay": "transfer wire remit deposit settle donate",
    "charge": "bill debit pay",
    "refund": "reimburse repay credit",
    "book": "reserve schedule rebook",
    "buy": "purchase order book",
    "cancel": "terminate shut void revoke close",
    "delete": "remove erase wipe drop purge clear clean destroy rm truncate kill shred",
    "create": "add append insert register enrol enroll save write record log generate creation",
    "change": "update set modify edit rename move reset replace reschedule rebook overwrite adjust "
    "amend correct fix upgrade downgrade switch turn extend increase reduce mark patch "
    "modification",
    "enable": "activate reactivate unlock unblock unfreeze unfrozen restore resume",
    "disable": "deactivate suspend block lock freeze froze frozen pause ban stop",
    "escalate": "transfer forward assign handoff",
    "restart": "reboot",
    "run": "execute",
    "deploy": "release",
    "exchange": "swap replace",
    "resolve": "close",
    "approve": "grant",
    "reject": "deny decline",
    "withdraw": "withdrew withdrawn",
    **dict.fromkeys(["return", "invite", "sell", "renew", "archive", "unsubscribe"], ""),
}
# These leave it to a noun to say what is done: "issue a refund", "proceed with the booking".
_VAGUE = """
make do process issue complete submit place initiate start perform handle apply applied arrange
finalise finalize confirm proceed continue file raise open give put request secure
"""

KNOWN_SENSES = frozenset(_SYNONYMS)


@lru_cache(maxsize=4096)
def senses_of(word: str) -> frozenset[str]:
    """Return a verb's senses, whatever its ending: "reimbursed" has the sense "refund"."""
    root = stem(word) or word
    if root in _senses_by_stem():
        return _senses_by_stem()[root]
    while stem(root) not in ("", root):  # "provision" loses an ending that "provisioned" keeps
        root = stem(root)
    return frozenset({root})


def senses_in(text: str) -> frozenset[str]:
    """Return the known senses that a text has a word for, as a verb or as a noun."""
    return frozenset().union(*(_senses_by_stem().get(root, ()) for root in stems(words(text))))


def is_listed(word: str) -> bool:
    """Say whether a word is a known or a vague verb, just as it is listed and with no ending."""
    return word in _listed()


def is_vague(word: str) -> bool:
    """Say whether a verb leaves it to a noun to say what is done, as in "issue a refund"."""
    return word in ("do", "done", "given") or stem(word) in _vague_stems()


@cache
def _senses_by_stem() -> dict[str, frozenset[str]]:
    found: dict[str, frozenset[str]] = {}
    for sense, synonyms in _SYNONYMS.items():
        for root in stems([sense, *synonyms.split()]):
            found[root] = found.get(root, frozenset()) | {sense}
    return found


@cache
def _listed() -> frozenset[str]:
    return frozenset(" ".join([*_SYNONYMS, *_SYNONYMS.values(), _VAGUE]).split())


@cache
def _vague_stems() -> set[str]:
    return stems(_VAGUE.split())
