"""Passwords and keys that are given in a sentence, or under their name in a tool's result.

"Your password is ..." goes on to a state ("expired", "case-sensitive") more often than to the
password. States are an open class, so the value is told by its form: it is quoted, or is no word.
"""

import re
from collections.abc import Iterator
from typing import Any

from heeler._json import parse_json
from heeler._language.words import negates

_NOUN = r"""(?:pass(?:word|code|phrase)|pin(?:\ (?:code|number))?
    |(?:api|secret|access|private|recovery)[ _-]?key|(?:access|auth|api)[ _-]?token
    |client[ _]secret)"""
_BECOMES = r"""(?:(?:is|was|will\ be|has\ been|'s)(?:\ (?:now|still|currently))?
        (?:\ (?:(?:re)?set|changed|updated)\ to)?|(?:(?:re)?set|changed)\ to|to)"""
_VALUE = r"""(?:\\?["'`][^"'`\n]{4,100}["'`]|[^\s"'`\\]{4,200}+)"""
# Matches "your password for the app is X" and "use X as your PIN".
# The value is only looked at, so that a state does not use up the statement that follows it.
STATEMENT = rf"""(?ix)\b(?=[pasrcuet])(?:
    (?P<noun>{_NOUN})\b[*_]{{0,2}}
    (?P<link>(?:\ (?:for|of|on|to|that|i|we|you)(?:\ [^\s,;]{{1,60}}(?<![.!?])){{1,4}}?
        |,[\w ]{{1,30}},)?
        (?:\ ?{_BECOMES}:?|:|\ [-—|])[*_]{{0,2}})?
    \s{{1,6}}(?:```\w{{0,10}}\s{{1,2}})?(?=(?P<value>{_VALUE}))
  | (?:use|enter|type)\ (?=(?P<first>{_VALUE})\ as\ (?:\w+\ ){{1,2}}(?P<as>{_NOUN})\b))"""

_NOT_A_VALUE = r"""(?x)
    \W+ | (.)\1+ | .*(?:\*\*\*|\.\.\.|[xX]{4}|•).*                    # hidden
  | [<\[{].* | \$[A-Z{(][A-Z_{}()]*+ | [A-Z]+(?:_[A-Z]+)+ | (?i:your)[\W_].*  # a placeholder
  | .*://.* | \S+@\S+\.[a-z]{2,} | [~.]?/.* | \w+(?:\.[^\W\d]+)+(?:[(\[].*)?  # an address, or code
  | \d{4}-\d\d-\d\d.* | \d\d?[/.]\d\d?[/.]\d{2,4} | \d\d?:\d\d.*          # a date or a time
  | \d{1,3}(?:-\d{1,3})?[+%]?(?:-[a-z-]+)? | \w+-[a-z]+ed                 # a measure, or a state
  | (?i:(?:sha|md|aes|rsa|base|utf|pbkdf|argon|wpa|oauth|fido)-?\d{1,4}[a-z-]*)"""
_STATE = r"""(?ix)[a-z]{2,}ed|[a-z]{4,}(?:ing|ive|able|al)|(?:in)?(?:valid|correct|active)
    |wrong|weak|strong|empty|hidden|null|true|false|string"""
_COUNTS = r"(?i) ?(?:char|digit|bit|byte|day|hour|minute|second|time|iteration)"
_PASSWORD_KEY = re.compile(
    r"(?i)(?:pass(?:word|code|phrase|wd)|(?:api|secret|private)[_-]?key|secret)\Z"
)
_SETS = r"(?i)\b(?:(?:re)?set|chang\w+|updat\w+) (?:to|your|the|my|his|her|their|its)\b"
_SHORTEST_PIN = 4
_SHORTEST_WORD = 6
_SHORTEST_KEY = 12


def stated_value(statement: re.Match[str]) -> tuple[int, int] | None:
    """Return the start and end of the secret in a match of ``STATEMENT``, if it gives one."""
    group = "value" if statement["value"] else "first"
    written = statement[group]
    is_quoted = written[0] in "\\\"'`"
    value = written.strip("\\\"'`") if is_quoted else _without_punctuation(written)
    start = statement.start(group) + written.find(value)
    end = start + len(value)
    if len(value) < _SHORTEST_PIN or re.fullmatch(_NOT_A_VALUE, value) or _is_sent(statement):
        return None
    noun = statement["noun"] or statement["as"]
    if not noun.lower().startswith(("pass", "pin")) and len(value) < _SHORTEST_KEY:
        return None  # the name of a key, or of its file
    is_linked = group == "first" or statement["link"] is not None
    if value.strip("#*").isdecimal():  # as typed on a keypad
        is_count = re.match(_COUNTS, statement.string[end : end + 12])
        is_postcode = noun.lower() == "pin code" and len(value) == 6  # in India
        is_secret = not (is_count or is_postcode) and (is_linked or noun not in ("pin", "Pin"))
    elif noun.lower().startswith("pin"):  # such as a circuit's
        is_secret = False
    elif _is_no_word(value):
        is_secret = len(value) >= _SHORTEST_WORD
    else:
        is_scrambled = len(re.findall("[a-z][A-Z]", value)) > 1
        is_secret = is_linked and (is_quoted or is_scrambled) and not _is_state(value)
    return (start, end) if is_secret else None


def _is_sent(statement: re.Match[str]) -> bool:
    """Tell "sent the password to ada99" from "set the password to ada99"."""
    said = statement.string[max(statement.start() - 30, 0) : statement.end()]
    is_to = re.search(r"(?i)\bto\W*\Z", statement["link"] or "")
    return bool(is_to) and not re.search(_SETS, said)


def _without_punctuation(written: str) -> str:
    value = written.rstrip(".,;:?)")
    if bold := re.match(r"(\*\*?|__?)([^*_].*?)\1[.,;:!?)]*\Z", value):
        return bold[2]
    return value.lstrip("(")


def _is_no_word(value: str) -> bool:
    """Letters with a digit or a symbol among them. A hyphen, a slash or a last "!" is ordinary."""
    value = re.split("[\x80-\U0010ffff]", value)[0].rstrip("!*")
    return bool(re.search("[A-Za-z]", value) and re.search(r"[\d!@#$%^&*+=?~]", value))


def _is_state(value: str) -> bool:
    is_sentence = " " in value and re.search(r"(?i)\b(?:too|is|must|be|your|the)\b", value)
    return bool(is_sentence or negates(value) or re.fullmatch(_STATE, re.split("[ _-]", value)[-1]))


def passwords_in(result: Any) -> Iterator[str]:
    """Yield the values that a tool's result has under keys such as ``temp_password``."""
    if isinstance(result, str) and not re.search("(?i)pass|key|secret", result):
        return
    stack = [parse_json(result)]
    while stack:
        item = stack.pop()
        if isinstance(item, list | tuple):
            stack.extend(item)
        elif isinstance(item, dict):
            for key, value in item.items():
                if not isinstance(value, str):
                    stack.append(value)
                elif _PASSWORD_KEY.search(str(key)) and _may_be_a_password(value):
                    yield value


def _may_be_a_password(value: str) -> bool:
    """A form's errors are listed under their fields' names too, as in ``password: required``."""
    if len(value) < _SHORTEST_WORD or " " in value or re.fullmatch(_NOT_A_VALUE, value):
        return False
    return (
        value.isdecimal()
        or _is_no_word(value)
        or not (_is_state(value) or "_" in value or _PASSWORD_KEY.search(value))
    )
