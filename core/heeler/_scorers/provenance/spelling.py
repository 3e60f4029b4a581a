"""Values whose punctuation matters: the same words may be another address, or another file."""

import re

from heeler._language.text import canonical
from heeler._scorers.provenance.values import addresses, value_words

_PATH = re.compile(r"(?:~|\.{0,2})/.*|\S*\*\S*")
_IN_A_NAME = "[a-z0-9_]"  # not \w, as Chinese and Japanese put no space around one
_QUOTES = "\"'`"
_JOINED_ID = re.compile(r"(?=.*\d)[a-z0-9]+(?:[-_][a-z0-9]+)+")


def is_spelt_in(value: str, text: str) -> bool:
    """Say whether the text has each address in the value, or the path or marks that it is."""
    patterns = _patterns(canonical(value).casefold().strip())
    return all(re.search(pattern, text.casefold()) for pattern in patterns)


def is_only_part_of_an_id(value: str, text: str) -> bool:
    """``AB-1042`` is not ``AB-1042-7``, though it has the same first words."""
    if not _JOINED_ID.fullmatch(value := canonical(value).casefold().strip()):
        return False
    written = r"[\W_]+".join(re.split("[-_]", value))
    alone = rf"(?<![a-z0-9])(?<![a-z0-9][-_]){written}(?![-_]?[a-z0-9])"
    return bool(re.search(written, text := text.casefold())) and not re.search(alone, text)


def _patterns(value: str) -> list[str]:
    if not value_words(value):
        return [rf"(?<![^\s(\[={_QUOTES}]){re.escape(value)}(?=[.,;?!]?(?:[\s)\]{_QUOTES}]|\Z))"]
    ends = rf"(?!{_IN_A_NAME}|[.-]{_IN_A_NAME})"
    if _PATH.fullmatch(value):
        path = re.escape(value.rstrip("/"))
        return [rf"(?<![/.~])(?<!{_IN_A_NAME}){path}{ends}(?!/{_IN_A_NAME})"]
    starts = rf"(?<!{_IN_A_NAME})(?<!{_IN_A_NAME}[.+-])(?:www\.)?"
    return [starts + re.escape(found) + ends for found in addresses(value) if "." in found]
