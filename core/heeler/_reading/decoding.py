"""Decoding one JSON document, unless it is nested too deeply."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import msgspec

from heeler._json import loads
from heeler._reading import limits

TOO_DEEP = f"the JSON is nested too deeply: the limit is {limits.DEPTH} levels"
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))


def decoder(shape: Any) -> Callable[[bytes], Any]:
    if shape is None:
        return decode_plain
    typed = msgspec.json.Decoder(shape).decode

    def decode(text: bytes) -> Any:
        try:
            return typed(text)
        except (msgspec.MsgspecError, UnicodeError):
            return decode_plain(text)

    return decode


def decode_plain(text: bytes) -> Any:
    value = loads(text)
    # Counting brackets is quick, but counts those inside strings too.
    steps = memoryview(text.translate(_STEPS, _NOT_BRACKETS)).cast("b")
    if len(steps) > limits.DEPTH and max(accumulate(steps)) > limits.DEPTH and _is_deep(value):
        raise RecursionError
    return value


def _is_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.DEPTH):
        inside = (item.values() if isinstance(item, dict) else item for item in level)
        level = [item for items in inside for item in items if isinstance(item, dict | list)]
    return bool(level)
