"""Secrets that have no form of their own, and are known by the name beside them.

Some names settle it, such as ``password``. Others are also ordinary words: a ``token`` may be a
currency, and an ``authorization`` may be "approved". Under those, the value must look like a key.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from heeler._language.marks import MARK_START
from heeler._secrets.formats import PLACEHOLDER, bare_value

_SURE = (
    r"pass(?:word|wd|phrase|code)|secret"
    r"|(?:api|private|secret|access|account|signing|encryption|subscription)[_-]?key"
    r"|(?:access|auth|refresh|session|bearer|api)[_-]?token"
)
_SURE_NAME = re.compile(rf"(?i)(?:(?:{_SURE})(?:(?<!token)s)?|(?<![a-z])cv[vc])\Z")
_UNSURE_NAME = re.compile(r"(?i)(?:authorization|cookies?|credentials?|token)\Z")
# These say where to go on in a list or in a model's text, or what a record is filed under.
_NO_SECRET = re.compile(
    r"(?i)(?:page|paging|pagination|next|prev|previous|continuation|cursor|sync|delta|resume"
    r"|idempotency|request|first|last|stop|eos|bos|pad|sort|partition|primary|foreign|cache|public"
    r"|object)[_-]?(?:token|key)\Z"
)
_INNER_KEYS = ("value", "pass", "pwd", "key")
_SCHEME = re.compile(r"(?i)(?:basic|bearer|token|apikey) (?=\S+\Z)")
_LIKE_A_KEY = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S{6,}|\S{16,}|\S+=.+")
# What a form says of its field, or a flag such as has_password.
_NO_VALUE = re.compile(
    r"""(?ix) required|expired|invalid|incorrect|missing|string|null|none|true|false|yes|no
    | (?:.*[ ])?(?:must|cannot|too[ _](?:short|long|weak|common)|is[ ](?:required|invalid))\b.*"""
)

# Every label ends in one of these. A pattern that starts with fixed letters is quick to search for.
_LABEL_ENDS = [
    re.compile(rf"""{end}(?=\\*["']| ?[:=])""")
    for end in (
        "pass(?:words?|wd|phrase|code)", "secrets?", "keys?", "token", "authorization", "cookies?",
        "credentials?", "sig(?:nature)?", "_p(?:ass|wd)",
    )
] + [re.compile(r"cv[vc]\b")]  # fmt: skip
_QUOTE = r"""\\?["']"""
_WORD = r"[\w.~+/%!@#*=-]"
_AFTER_A_LABEL = re.compile(
    rf"""(?aix)
    (?:{_QUOTE})?[ ]?[:=][ ]?{_QUOTE}(?P<quoted>[^\s"'\\,:}}][^"'\\\n]{{0,4000}}){_QUOTE}
  | (?<=authorization):[ ]?(?P<header>(?:basic|bearer|token|apikey)[ ]{_WORD}{{6,}})
  | (?<=cookie):[ ]?(?P<cookies>[\w.-]{{1,100}}=[^\s"'\\]+(?:[ ][\w.-]{{1,100}}=[^\s"'\\]+)*)
  | (?<=cv[vc])(?:[ ]is|{_QUOTE})?[:=]?[ ]?(?P<code>\d{{3,4}})\b
  | =(?P<assigned>{_WORD}{{6,}})"""
)
_SHORTEST_KEY = 12
_LONGEST_NAME = 40


def is_secret(key: Any, value: Any, *, in_a_secret: bool = False) -> bool:
    """Say whether a key names its value as a secret.

    ``in_a_secret`` says that the key's mapping is itself the value of such a key.
    """
    name = str(key)
    is_sure = _is_sure(name[-_LONGEST_NAME:]) or (in_a_secret and name.lower() in _INNER_KEYS)
    if not (is_sure or may_name_a_secret(name)) or not value or isinstance(value, bool):
        return False
    if not isinstance(value, str):
        return is_sure or isinstance(value, dict | list)
    if MARK_START in value or _NO_VALUE.fullmatch(value) or PLACEHOLDER.fullmatch(value):
        return False
    return is_sure or bool(_SCHEME.match(value) or _LIKE_A_KEY.fullmatch(value))


@lru_cache(maxsize=4096)
def may_name_a_secret(name: str) -> bool:
    name = name[-_LONGEST_NAME:]
    return _is_sure(name) or bool(_UNSURE_NAME.search(name) and not _NO_SECRET.search(name))


@lru_cache(maxsize=4096)
def _is_sure(name: str) -> bool:
    return bool(_SURE_NAME.search(name))


def after_scheme(value: str) -> int:
    """Return where the secret starts in a value such as ``Bearer x``."""
    return scheme.end() if (scheme := _SCHEME.match(value)) else 0


def mentions_a_name(text: str) -> bool:
    """Say, quickly, whether a text may label a value as a secret."""
    return any(_label_ends(text))


def named_secrets(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each value that the text itself labels as a secret."""
    for end in _label_ends(text):
        if (match := _AFTER_A_LABEL.match(text, end)) and (form := match.lastgroup):
            *_, name = re.split(r"[^\w?&-]", text[max(end - _LONGEST_NAME, 0) : end])
            value = bare_value(match[form]) if form == "assigned" else match[form]
            if _assigns_a_secret(name, value) if form == "assigned" else is_secret(name, value):
                yield match.start(form) + after_scheme(value), match.start(form) + len(value)


def _label_ends(text: str) -> Iterator[int]:
    # Lowering ASCII alone is far quicker. Only the dotted I and the Kelvin sign lower to ASCII too.
    text = text.replace("\u0130", "i").replace("\u212a", "k")
    lower = text.encode("ascii", errors="replace").lower().decode()
    for label in _LABEL_ENDS:
        if label.search(lower):  # which is quicker than finditer where there is no match
            yield from (match.end() for match in label.finditer(lower))


def _assigns_a_secret(name: str, value: str) -> bool:
    """Judge a query's parameter or an environment variable, such as ``STRIPE_KEY=...``."""
    has_digit = any(map(str.isdigit, value))
    if re.search(r"(?:[?&](?i:key|sig|signature)|_KEY)\Z", name):
        return has_digit and len(value) >= _SHORTEST_KEY and not _NO_SECRET.search(name)
    if name.endswith(("_PASS", "_PWD")):
        return has_digit and not value.startswith(("/", "~"))
    # With no digit, it may be code: password=password.
    return (has_digit or name.isupper()) and is_secret(name, value)


def cookies_in(secret: str) -> Iterator[str]:
    """Yield the values in a Cookie header, which may recur alone. Short ones are settings."""
    yield from re.findall(r"(?:^|; )[\w.-]+=([^\s;]{12,})", secret)
