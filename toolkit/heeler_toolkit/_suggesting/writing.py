"""A suite as YAML. PyYAML writes no comments, and quotes by the rules of YAML 1.1."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from heeler._text import counted
from heeler_toolkit._suggesting.checks import Case, Check

_WIDTH = 100
_BARE = re.compile(r"[A-Za-z_$][A-Za-z0-9_./-]*")
_KEYWORDS = frozenset({"true", "false", "null", "yes", "no", "on", "off", "y", "n"})


def as_yaml(cases: Sequence[Case], shared: Sequence[Check], runs: int) -> str:
    lines = [
        f"# Suggested by Heeler from {counted(runs, 'good run')}. Each check shows its support.",
        "# Delete what held only by chance, and add what a right answer must say.",
    ]
    if len(cases) == 1:
        lines += _case(cases[0])
    else:
        lines += [*asserts(shared), "cases:"]
        for case in cases:
            lines += [*_item(list(_case(case, indent=4))), ""]
    return "\n".join(lines).rstrip() + "\n"


def _case(case: Case, indent: int = 0) -> Iterator[str]:
    yield f"id: {_flow(case.id)}"
    if "input" not in case.choice:
        yield "# input: to run an agent with --agent, put a message for it here"
    for key, value in case.choice.items():
        everything = "  # takes every run, whatever its input" if value == {} else ""
        yield f"{key}: {_flow(value)}{everything}"
    yield from asserts(case.checks, indent)


def asserts(checks: Sequence[Check], indent: int = 0) -> Iterator[str]:
    if checks:
        yield "asserts:"
    for check in checks:
        comment = f"  # {check.support}"
        first, *rest = _check(check.spec, _WIDTH - indent - 4 - len(comment))
        yield from _item([first + comment, *rest])


def _check(spec: dict[str, Any], room: int) -> Iterator[str]:
    if len(line := _flow(spec)) <= room and "scorers" not in spec:
        yield line
        return
    for key, value in spec.items():
        if key == "scorers":
            yield "scorers:"
            yield from (line for inner in value for line in _item([*_check(inner, _WIDTH - 16)]))
        elif isinstance(value, list) and len(_flow(value)) > _WIDTH - 20:
            yield f"{key}:"
            yield from _wrapped(value)
        elif isinstance(value, dict) and len(_flow(value)) > _WIDTH - 30:
            yield f"{key}:"
            yield from (f"  {_flow(name)}: {_flow(item)}" for name, item in value.items())
        else:
            yield f"{key}: {_flow(value)}"


def _wrapped(items: list[Any]) -> list[str]:
    lines = [f"  [{_flow(items[0])}"]
    for text in map(_flow, items[1:]):
        if len(lines[-1]) + len(text) > _WIDTH - 12:
            lines[-1:] = [f"{lines[-1]},", f"   {text}"]
        else:
            lines[-1] += f", {text}"
    return [*lines[:-1], f"{lines[-1]}]"]


def _item(lines: list[str]) -> list[str]:
    return [f"  - {lines[0]}", *(f"    {line}" for line in lines[1:])]


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if isinstance(value, str) and _BARE.fullmatch(value) and value.lower() not in _KEYWORDS:
        return value
    return "".join(map(_visible, json.dumps(value, ensure_ascii=False)))


def _visible(character: str) -> str:
    if character.isprintable():
        return character
    code = ord(character)
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"
