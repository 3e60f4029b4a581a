"""JSON that is lenient coming in and strict going out.

Python writes bare ``NaN`` and lone surrogates, so both are accepted: ``NaN`` becomes the text
``"NaN"``, and a surrogate U+FFFD. Whatever was read can then be written and read back unchanged.
"""

import json
import re
import warnings
from typing import Any

import msgspec

from heeler._shared_list import SharedList

_LENIENT = json.JSONDecoder(parse_constant=str, strict=False)
_SURROGATE = re.compile("[\ud800-\udfff]")
# JSON lets these through unescaped, and a terminal would obey them.
_C1_CONTROL = re.compile(rb"\xc2([\x80-\x9f])")
_LONGEST_LITERAL = 10_000_000  # Python's parser needs some hundred bytes for each character


def loads(data: str | bytes) -> Any:
    """Decode one JSON document, or raise ValueError."""
    try:
        return _decode(data)
    except (msgspec.MsgspecError, UnicodeError):
        return make_encodable(_LENIENT.decode(data if isinstance(data, str) else data.decode()))


def end_of_document(text: str, start: int) -> int:
    """Return where the JSON that opens at ``start`` ends, or raise ValueError."""
    return _LENIENT.raw_decode(text, start)[1]


def parse_json(value: Any) -> Any:
    """Return what a string of JSON holds. Any other value comes back as it is."""
    if not isinstance(value, str) or value.lstrip()[:1] not in ("{", "[", '"'):
        return value
    try:
        return loads(value)
    except (ValueError, RecursionError):
        return value


def parse_literal(value: Any) -> Any:
    """Return what a string holds that is the ``repr`` of a dict, a list or a string.

    Nothing is run. ``UUID('...')`` inside it becomes its text, and any other object stays as it
    prints. A value that is no such string comes back as it is.
    """
    if not isinstance(value, str) or value[:1] not in "{['\"" or len(value) > _LONGEST_LITERAL:
        return value
    import ast

    try:
        with warnings.catch_warnings(action="ignore"):  # such as of an invalid escape
            tree = ast.parse(value, mode="eval")
        return loads(dumps(ast.literal_eval(_without_calls(tree) if "(" in value else tree)))
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        return value


def _without_calls(tree: Any) -> Any:
    """Replace each call, such as ``UUID('...')``, with its one string or else with its source."""
    import ast

    class WithoutCalls(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> ast.Constant:
            match node.args:
                case [ast.Constant(str()) as only] if not node.keywords:
                    return only
            return ast.Constant(ast.unparse(node))

    return WithoutCalls().visit(tree)


def as_text(value: Any) -> str:
    """Return a string as it is, and anything else as JSON text."""
    return value if isinstance(value, str) else dumps(value).decode()


def dumps(value: Any) -> bytes:
    """Encode strict JSON. An object that JSON cannot hold is written as its text."""
    try:
        data = _encode(value)
    except (UnicodeError, TypeError):
        data = _encode(make_encodable(value))
    if 0xC2 not in data:  # the first byte of every C1 control
        return data
    return _C1_CONTROL.sub(lambda match: b"\\u00%02x" % match[1][0], data)


def make_encodable(value: Any) -> Any:
    """Replace lone surrogates throughout a value, and make every key text."""
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict):
        return {make_encodable(str(key)): make_encodable(item) for key, item in value.items()}
    if isinstance(value, list | tuple | SharedList):
        return [make_encodable(item) for item in value]
    return value


def _as_plain_value(value: Any) -> Any:
    """Stand in for an object that msgspec cannot encode."""
    if isinstance(value, SharedList):
        return list(value)
    if hasattr(value, "model_dump"):
        return value.model_dump()  # its JSON mode would use up a field that is an iterator
    if hasattr(type(value), "__fields__") and hasattr(value, "dict"):  # Pydantic 1
        return value.dict()
    for number in (int, float):
        if isinstance(value, number):
            return number(value)
    return make_encodable(str(value))


_encode = msgspec.json.Encoder(enc_hook=_as_plain_value).encode
_decode = msgspec.json.Decoder().decode
