"""Reading a mapping's file. Every mistake in it is reported with its line."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from heeler._errors import HeelerError, unknown
from heeler._reading.mapping.expressions import Expression, Names
from heeler._reading.mapping.sections import FLAGS, SECTIONS
from heeler._yaml import LocatedMap, read_yaml

BY_FILE = "$file"
_BLOCK_KEYS = (*SECTIONS, "events", "rules", "time")
_TOP_KEYS = (*_BLOCK_KEYS, "records", "group_by", "optional")
_RULE_KEYS = (*_BLOCK_KEYS, "when", "ignore")
_LISTS = ("each", "events", "records")


class Section(NamedTuple):
    kind: str
    each: Expression | None
    fields: dict[str, Expression]
    metadata: dict[str, Expression]


@dataclass
class Block:
    """What to read from one record or event: the whole mapping, or one of its rules."""

    when: Expression | None
    time: Expression | None
    events: Expression | None
    ignore: bool
    sections: list[Section] = field(default_factory=list)
    rules: list["Block"] = field(default_factory=list)


class Mapping:
    """A mapping that has been checked. ``kinds`` are the sections that it has anywhere."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.kinds: set[str] = set()
        documents = read_yaml(path)
        if len(documents) != 1 or not isinstance(top := documents[0], LocatedMap) or not top:
            raise HeelerError(f"{path}: expected one YAML mapping, with keys such as run")
        optional = top.get("optional", [])
        if not isinstance(optional, list) or not all(isinstance(name, str) for name in optional):
            raise self._error(top, "optional", "optional takes a list of the names of fields")
        self.names = Names(frozenset(optional), set(optional))
        self.by_file = top.get("group_by") == BY_FILE
        self.group_by = None if self.by_file else self._expression(top, "group_by")
        self.records = self._expression(top, "records")
        self.block = self._block(top, _TOP_KEYS)

    @property
    def grouped(self) -> bool:
        return self.by_file or self.group_by is not None

    def _block(self, raw: LocatedMap, keys: tuple[str, ...]) -> Block:
        self._check_keys(raw, keys)
        when, time, events = (self._expression(raw, key) for key in ("when", "time", "events"))
        block = Block(when, time, events, ignore="ignore" in raw)
        for kind in (key for key in raw if key in SECTIONS):
            self.kinds.add(kind)
            if (kind, raw[kind]) != ("tool_call", "none"):
                block.sections += [self._section(kind, item) for item in self._maps(raw, kind)]
        for rule in self._maps(raw, "rules") if "rules" in raw else ():
            block.rules.append(self._block(rule, _RULE_KEYS))
            if "when" not in rule:
                raise self._error(rule, None, "a rule needs `when`, the condition that it is for")
        reads = bool(block.sections or block.rules)
        if block.ignore and (raw["ignore"] is not True or reads):
            raise self._error(raw, "ignore", "write `ignore: true`, in a rule that reads nothing")
        if events and not block.rules:
            raise self._error(raw, "events", "`events` needs `rules` that say how to read them")
        if not reads and not block.ignore:
            raise self._error(raw, None, f"nothing is read here; add one of {', '.join(SECTIONS)}")
        return block

    def _section(self, kind: str, raw: LocatedMap) -> Section:
        known = SECTIONS[kind]
        self._check_keys(raw, tuple(known) if kind == "run" else (*known, "each"), f"{kind} ")
        for name, spec in known.items():
            if spec.required and name not in raw:
                raise self._error(raw, None, f"{kind} needs `{name}`")
        if kind == "approval" and "id" not in raw and "name" not in raw:
            raise self._error(raw, None, "approval needs the call's `id` or its tool's `name`")
        fields, metadata = dict(raw), {}
        if isinstance(raw.get("metadata"), LocatedMap):
            pairs = fields.pop("metadata")
            metadata = {key: self._compile(pairs, key) for key in pairs}
        compiled = {key: self._compile(raw, key, flag=key in FLAGS) for key in fields}
        return Section(kind, compiled.pop("each", None), compiled, metadata)

    def _expression(self, raw: LocatedMap, key: str) -> Expression | None:
        return self._compile(raw, key) if key in raw else None

    def _compile(self, raw: LocatedMap, key: str, *, flag: bool = False) -> Expression:
        text = raw[key]
        if not (isinstance(text, str) or (flag and isinstance(text, bool))):
            advice = "put it in quotes if it opens with [ or {, and a number in backticks"
            raise self._error(raw, key, f"{key} takes a JMESPath expression; {advice}")
        where = f"{self.path}:{raw.lines[key]}"
        expression = Expression(text, where, self.names, condition=flag or key == "when")
        if key in _LISTS and expression.drops_items:
            problem = f"a filter or slice in `{key}` would drop items unseen"
            raise self._error(
                raw, key, f"{problem}; give all to `events`, and sort them by `rules`"
            )
        return expression

    def _maps(self, raw: LocatedMap, key: str) -> list[LocatedMap]:
        items: list[Any] = raw[key] if isinstance(raw[key], list) else [raw[key]]
        if not items or not all(isinstance(item, LocatedMap) and item for item in items):
            example = "when: ..." if key == "rules" else f"{next(iter(SECTIONS[key]))}: ..."
            raise self._error(raw, key, f"{key} takes keys and expressions, as in {{{example}}}")
        return items

    def _check_keys(self, raw: LocatedMap, valid: tuple[str, ...], owner: str = "") -> None:
        for key in raw:
            if key not in valid:
                raise self._error(raw, key, unknown(f"{owner}key", key, valid))

    def _error(self, raw: LocatedMap, key: str | None, problem: str) -> HeelerError:
        return HeelerError(f"{self.path}:{raw.lines.get(key, raw.line)}: {problem}")
