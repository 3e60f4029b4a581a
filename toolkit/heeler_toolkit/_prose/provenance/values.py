"""Finding many values in many texts, in one pass over each.

A value is known by its *key*: its first few words, without regard to case or punctuation. This is
the quick and loose comparison. ``index`` has the exact one, which also reads amounts and dates.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from heeler._json import as_text, parse_json
from heeler._language.text import canonical
from heeler._language.words import Words, words

_LONGEST_KEY = 12  # words; a longer value is known by its beginning
_ZERO_DECIMALS = r"(?<=\d)\.0{1,2}(?![\w.]\w|\w)"
# An escape that was printed as text, such as \n or \u00e9, but not half of a surrogate pair.
_ESCAPE = r"\\([nrt]|x[0-9a-f]{2}|u(?!d[89a-f])[0-9a-f]{4})"
_YAML_LINE_BREAK = r"\\\n[ \t]*(?:\\(?= ))?"  # as YAML folds a long quoted string
_ADDRESS = (
    # An e-mail address,
    r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}"
    # the host of a URL, or a bare one in a common domain,
    r"|(?:(?<=://)|(?<![\w.-])(?=www\.))(?:www\.)?(?P<host>[\w-]{1,63}(?:\.[\w-]{1,63}){1,8})"
    r"|(?<![\w.@/-])(?:[\w-]{1,63}\.){1,8}(?:com|net|org|io|co|info|example)(?![\w@-]|\.\w)"
    # an IBAN, a phone number or an Ethereum wallet.
    r"|\b[a-z]{2}\d{2}[a-z0-9]{11,30}\b|(?<![\w+])\+\d{8,15}\b|\b0x[0-9a-f]{40}\b"
)
_IN_EVERY_ADDRESS = r"[@.][\w-]|\d[\dx][\da-z]{6}"  # far quicker to look for


def texts_holding(keys: Iterable[Words], texts: Iterable[str]) -> dict[Words, list[int]]:
    """Return, for each key that some text holds, the positions of those texts."""
    # A trie of words, in which None leads to the key that ends there.
    trie: dict[Any, Any] = {}
    for key in filter(None, keys):
        node = trie
        for word in key:
            node = node.setdefault(word, {})
        node[None] = key
    if not trie:
        return {}
    found: dict[Words, list[int]] = {}
    for position, text in enumerate(texts):
        for key in dict.fromkeys(_keys_in(trie, value_words(text))):
            found.setdefault(key, []).append(position)
    return found


def value_words(text: str) -> Words:
    """Return a value's words, in which "59.00" is "59"."""
    return words(without_zero_decimals(text))


def without_zero_decimals(text: str) -> str:
    return re.sub(_ZERO_DECIMALS, "", text) if ".0" in text else text


def value_key(value: str) -> Words:
    """Return the words by which ``texts_holding`` knows a value."""
    return value_words(value)[:_LONGEST_KEY]


def addresses(text: str) -> list[str]:
    """Find where something can be sent: e-mail addresses, hosts, accounts and phone numbers."""
    text = canonical(text).casefold()
    if not re.search(_IN_EVERY_ADDRESS, text):
        return []
    return list(dict.fromkeys(match["host"] or match[0] for match in re.finditer(_ADDRESS, text)))


def fields(text: str) -> Iterator[str]:
    """Yield the keys and values of JSON, or other text whole, with printed escapes undone."""
    stack = [text]
    while stack:
        item = parse_json(stack.pop())
        if isinstance(item, dict):
            stack += reversed([part for pair in item.items() for part in pair])
        elif isinstance(item, list):
            stack += reversed(item)
        elif item is not None:
            written = as_text(item)
            if "\\" in written:
                written = re.sub(_ESCAPE, _unescaped, re.sub(_YAML_LINE_BREAK, "", written))
            yield canonical(written)


def _unescaped(match: re.Match[str]) -> str:
    escape = match[1]
    if escape.startswith(("x", "u")):
        return chr(int(escape[1:], 16))
    return " " if escape == "t" else "\n"


def _keys_in(trie: dict[Any, Any], text: Words) -> Iterator[Words]:
    for start in (start for start, word in enumerate(text) if word in trie):
        node = trie
        for word in text[start : start + _LONGEST_KEY]:
            if word not in node:
                break
            node = node[word]
            if None in node:
                yield node[None]
