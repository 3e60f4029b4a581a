"""Reading a suite or a mapping: YAML with 1.2 scalars, no duplicate keys, and a line for each key.

PyYAML follows YAML 1.1, in which ``no`` is false and ``12:30`` is a number, so it only parses and
the values are built here. JSON is read the same way, so that its mistakes get line numbers too.
"""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from heeler._errors import HeelerError, unknown
from heeler._files import read_text
from heeler._json import loads

_TAG = "tag:yaml.org,2002:"
_CORE_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+",
    "float": r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?"
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)",
    "merge": r"<<",
}
_MOST_NODES = 1_000_000


def read_yaml(path: Path) -> list[Any]:
    """Return the documents of a YAML or JSON file. Each mapping in them is a YamlMap."""
    text = read_text(path)
    if text.lstrip().startswith(("{", "[")):
        text = text.replace("\t", " ")  # JSON may be indented with tabs, and YAML may not
    try:
        return [_Builder(path).build(node) for node in yaml.compose_all(text, _Loader)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise HeelerError(f"{path}:{line}: not valid YAML or JSON: {problem}") from None
    except yaml.YAMLError as error:
        raise HeelerError(f"{path}: not valid YAML or JSON: {error}") from None
    except RecursionError:
        raise HeelerError(f"{path}: it is nested too deeply, or an alias holds itself") from None


class YamlMap(dict[Any, Any]):
    """A mapping that knows where it and each of its keys were written, so that errors can say."""

    def __init__(self, items: dict[Any, Any], place: str, key_places: dict[Any, str]) -> None:
        super().__init__(items)
        self._place = place
        self._key_places = key_places

    def where(self, key: str | None = None) -> str:
        """Return the place of a key, such as ``suite.yaml:3``, or else that of the mapping."""
        return self._key_places.get(key, self._place)

    def error(self, key: str | None, problem: str) -> HeelerError:
        where = self.where(key)
        return HeelerError(f"{where}: {problem}" if where else problem)

    def check_keys(self, valid: Collection[str], what: str = "key") -> None:
        """Raise for a key that is not valid, and offer the nearest one that is."""
        for key in self:
            if key not in valid:
                raise self.error(key, unknown(what, key, valid))


def plain(value: Any) -> Any:
    """Copy a value that was read here into Python's own types, for handing to the user's code."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, _Int):
        return int(value)
    return float(value) if isinstance(value, _Float) else value


class _Spelled:
    """A number that, used as text, is as it was written: ``007`` or ``1.50``."""

    spelling: str

    def __str__(self) -> str:
        return self.spelling


class _Int(_Spelled, int):
    pass


class _Float(_Spelled, float):
    pass


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {  # noqa: RUF012 - PyYAML's own class attribute
        None: [(_TAG + name, re.compile(rf"(?:{form})\Z")) for name, form in _CORE_SCALARS.items()]
    }

    _in_plain_scalar = False

    # PyYAML ends a plain scalar at "?" inside braces, which breaks `{user_message: Why?}`.
    # YAML 1.2 does not, so the scanner is shown a letter there. The scalar's text is unaffected,
    # since PyYAML copies it without calling `peek`.
    def scan_plain(self) -> Any:
        self._in_plain_scalar = True
        try:
            return super().scan_plain()
        finally:
            self._in_plain_scalar = False

    def peek(self, index: int = 0) -> Any:
        character = super().peek(index)
        return "q" if character == "?" and self._in_plain_scalar else character


class _Builder:
    """Makes the values of one document from PyYAML's nodes."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._nodes = 0

    def build(self, node: yaml.Node) -> Any:
        self._nodes += 1
        if self._nodes > _MOST_NODES:
            raise self._error(node, "its aliases expand to more than a million values")
        if node.tag == f"{_TAG}map":
            return self._mapping(node)
        if node.tag == f"{_TAG}seq":
            return [self.build(item) for item in node.value]
        try:
            return _scalar(node.tag.removeprefix(_TAG), node.value)
        except (ValueError, TypeError, AttributeError):
            raise self._error(node, f"a value tagged {node.tag} cannot be read") from None

    def _mapping(self, node: yaml.Node) -> YamlMap:
        items: dict[str, Any] = {}
        lines: dict[str, int] = {}
        merged = []
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise self._error(key_node, "a key must be text")
            key = _scalar("str", key_node.value)
            value = self.build(value_node)
            if key_node.tag == f"{_TAG}merge":
                merged += value if isinstance(value, list) else [value]
            elif key in items:
                problem = f"the key {key!r} is given twice, first on line {lines[key]}"
                raise self._error(key_node, problem)
            else:
                items[key] = value
                lines[key] = key_node.start_mark.line + 1
        places = {key: f"{self._path}:{line}" for key, line in lines.items()}
        for base in merged:
            if not isinstance(base, YamlMap):
                raise self._error(node, "<< takes a mapping")
            for key, value in base.items():
                items.setdefault(key, value)
                places.setdefault(key, base.where(key))
        return YamlMap(items, self._where(node), places)

    def _where(self, node: yaml.Node) -> str:
        return f"{self._path}:{node.start_mark.line + 1}"

    def _error(self, node: yaml.Node, problem: str) -> HeelerError:
        return HeelerError(f"{self._where(node)}: {problem}")


def _scalar(kind: str, text: str) -> Any:
    number: _Int | _Float
    match kind:
        case "str" | "merge":
            # JSON spells an emoji as two escapes. PyYAML keeps the halves apart; JSON joins them.
            return text if text.isascii() else loads(json.dumps(text))
        case "null":
            return None
        case "bool":
            return text.lower() == "true"
        case "int":
            number = _Int(text, 0 if text.startswith(("0x", "0o")) else 10)
        case "float":
            is_a_word = text[-1].isalpha()  # .inf or .nan
            number = _Float(text.replace(".", "") if is_a_word else text)
        case _:
            raise ValueError(kind)
    number.spelling = text
    return number
