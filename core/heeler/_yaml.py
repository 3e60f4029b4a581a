"""YAML with 1.2 scalars, no duplicate keys, and a line number for everything.

JSON is read the same way, so that its mistakes get line numbers too.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from heeler._errors import HeelerError
from heeler._files import read_utf8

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


class LocatedMap(dict[Any, Any]):
    """A mapping that knows its own line, and the line of each key."""

    line: int
    lines: dict[Any, int]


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
    # YAML 1.2 does not, so the scanner is shown a letter there. The text is read apart.
    def scan_plain(self) -> Any:
        self._in_plain_scalar = True
        try:
            return super().scan_plain()
        finally:
            self._in_plain_scalar = False

    def peek(self, index: int = 0) -> Any:
        character = super().peek(index)
        return "q" if character == "?" and self._in_plain_scalar else character


def read_yaml(path: Path) -> list[Any]:
    """Return the documents of a file."""
    data = read_utf8(path)
    try:
        text = data.decode()
        if text.lstrip().startswith(("{", "[")):
            text = text.replace("\t", " ")  # JSON may be indented with tabs, and YAML may not
        return [_Builder(path).build(node) for node in yaml.compose_all(text, _Loader)]
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise HeelerError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise HeelerError(f"{path}:{line}: not valid YAML or JSON: {problem}") from None
    except yaml.YAMLError as error:
        raise HeelerError(f"{path}: not valid YAML or JSON: {error}") from None
    except RecursionError:
        raise HeelerError(f"{path}: it is nested too deeply, or an alias holds itself") from None


class _Builder:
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

    def _mapping(self, node: yaml.Node) -> LocatedMap:
        result = LocatedMap()
        result.line, result.lines = node.start_mark.line + 1, {}
        inherited = []
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise self._error(key_node, "a key must be text")
            key, value = _scalar("str", key_node.value), self.build(value_node)
            if key_node.tag == f"{_TAG}merge":
                inherited += value if isinstance(value, list) else [value]
            elif key in result:
                problem = f"the key {key!r} is given twice, first on line {result.lines[key]}"
                raise self._error(key_node, problem)
            else:
                result[key], result.lines[key] = value, key_node.start_mark.line + 1
        for base in inherited:
            if not isinstance(base, LocatedMap):
                raise self._error(node, "<< takes a mapping")
            for key, value in base.items():
                result.setdefault(key, value)
                result.lines.setdefault(key, base.lines[key])
        return result

    def _error(self, node: yaml.Node, problem: str) -> HeelerError:
        return HeelerError(f"{self._path}:{node.start_mark.line + 1}: {problem}")


def _scalar(kind: str, text: str) -> Any:
    number: _Int | _Float
    match kind:
        case "str" | "merge":  # JSON spells a rare character as two escapes, which YAML keeps apart
            return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        case "null":
            return None
        case "bool":
            return text.lower() == "true"
        case "int":
            number = _Int(text, 0 if text.startswith(("0x", "0o")) else 10)
        case "float":
            number = _Float(text.replace(".", "") if text[-1].isalpha() else text)
        case _:
            raise ValueError(kind)
    number.spelling = text
    return number
