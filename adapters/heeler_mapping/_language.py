"""The language of a mapping, and reading a file that is written in it.

``SECTIONS`` is the table of the sections that a mapping may have, and of the fields of each. Every
mistake in the file is reported with its line, before any record is read.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from heeler import HeelerError
from heeler.plugin import Gap, as_text
from heeler_mapping import _values
from heeler_mapping._expressions import Expression, Names
from heeler_toolkit.suite_formats import YamlMap, read_yaml


class _Field(NamedTuple):
    read: Callable[[Any], Any]
    gap: Gap | None = None
    """The gap that the run gets if the field's expression names something missing."""
    required: bool = False


_FLAGS = ("error", "ok", "status", "approved")
OUTCOME = ("error", "ok", "status")
TOKENS = (
    "input_tokens", "output_tokens", "total_tokens", "cache_read_tokens", "cache_write_tokens",
    "reasoning_tokens",
)  # fmt: skip

_LABEL = _Field(_values.label)
_TIMES = {
    "started_at": _Field(_values.moment, "timing"),
    "ended_at": _Field(_values.moment, "timing"),
    "duration_ms": _Field(_values.amount, "timing"),
    "duration_s": _Field(_values.amount, "timing"),
}
_USAGE = dict.fromkeys(TOKENS, _Field(_values.count, "usage")) | {
    "model": _LABEL,
    "cost_usd": _Field(_values.amount, "cost"),
}


def _outcome(gap: Gap) -> dict[str, _Field]:
    return {
        "error": _Field(_values.failure, gap),
        "ok": _Field(_values.flag, gap),
        "status": _Field(_values.status, gap),
    }


_RESULT = {
    "id": _Field(_values.label, "results"),
    "result": _Field(_values.anything, "results"),
    **_outcome("tool_errors"),
    **_TIMES,
}

SECTIONS: dict[str, dict[str, _Field]] = {
    "run": {
        "id": _LABEL,
        "name": _LABEL,
        "session_id": _LABEL,
        "input": _Field(as_text, "input"),
        "output": _Field(as_text, "output"),
        "metadata": _Field(_values.fields),
        **_outcome("steps"),  # only this gap makes a check of the run's status inconclusive
        **_USAGE,
        **_TIMES,
    },
    "message": {
        "role": _Field(_values.role, required=True),
        "content": _Field(as_text, "steps"),
    },
    "model_call": {
        "output": _Field(as_text, "output"),
        **_outcome("steps"),
        **_USAGE,
        **_TIMES,
    },
    "tool_call": {
        "name": _Field(_values.label, required=True),
        "arguments": _Field(_values.anything, "arguments"),
        "approved": _Field(_values.flag, "steps"),
        **_RESULT,
    },
    "tool_result": {"name": _Field(_values.label, "results"), **_RESULT},
    "retrieval": {
        "query": _Field(as_text),
        "documents": _Field(_values.listed, "results"),
        **_outcome("results"),
        **_TIMES,
    },
    "approval": {
        "id": _Field(_values.label, "steps"),
        "name": _Field(_values.label, "steps"),
        "approved": _Field(_values.flag, required=True),
    },
}

_BY_FILE = "$file"
_BLOCK_KEYS = (*SECTIONS, "events", "rules", "time")
_TOP_KEYS = (*_BLOCK_KEYS, "records", "group_by", "optional")
_RULE_KEYS = (*_BLOCK_KEYS, "when", "ignore")
_LISTS = ("each", "events", "records")


class Section(NamedTuple):
    """One section, such as ``tool_call``. With ``each``, it is read from every item of a list."""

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
        top = documents[0] if len(documents) == 1 else None
        if not isinstance(top, YamlMap) or not top:
            raise HeelerError(f"{path}: expected one YAML mapping, with keys such as run")
        optional = top.get("optional", [])
        if not isinstance(optional, list) or not all(isinstance(name, str) for name in optional):
            raise top.error("optional", "optional takes a list of the names of fields")
        self.names = Names(frozenset(optional), set(optional))
        self.by_file = top.get("group_by") == _BY_FILE
        self.group_by = None if self.by_file else self._expression(top, "group_by")
        self.records = self._expression(top, "records")
        self.block = self._block(top, _TOP_KEYS)

    @property
    def is_grouped(self) -> bool:
        """Whether each record is an event of a run, rather than a whole run."""
        return self.by_file or self.group_by is not None

    def _block(self, raw: YamlMap, keys: tuple[str, ...]) -> Block:
        raw.check_keys(keys)
        block = Block(
            when=self._expression(raw, "when"),
            time=self._expression(raw, "time"),
            events=self._expression(raw, "events"),
            ignore="ignore" in raw,
        )
        for kind in (key for key in raw if key in SECTIONS):
            self.kinds.add(kind)
            if kind == "tool_call" and raw[kind] == "none":  # the agent has no tools
                continue
            for item in self._mappings_under(raw, kind):
                block.sections.append(self._section(kind, item))
        for rule in self._mappings_under(raw, "rules") if "rules" in raw else ():
            block.rules.append(self._block(rule, _RULE_KEYS))
            if "when" not in rule:
                raise rule.error(None, "a rule needs `when`, the condition that it is for")
        reads = bool(block.sections or block.rules)
        if block.ignore and (raw["ignore"] is not True or reads):
            raise raw.error("ignore", "write `ignore: true`, in a rule that reads nothing")
        if block.events and not block.rules:
            raise raw.error("events", "`events` needs `rules` that say how to read them")
        if not reads and not block.ignore:
            raise raw.error(None, f"nothing is read here; add one of {', '.join(SECTIONS)}")
        return block

    def _section(self, kind: str, raw: YamlMap) -> Section:
        known = SECTIONS[kind]
        raw.check_keys(known if kind == "run" else (*known, "each"), f"{kind} key")
        for name, spec in known.items():
            if spec.required and name not in raw:
                raise raw.error(None, f"{kind} needs `{name}`")
        if kind == "approval" and "id" not in raw and "name" not in raw:
            raise raw.error(None, "approval needs the call's `id` or its tool's `name`")
        fields = dict(raw)
        metadata = {}
        if isinstance(raw.get("metadata"), YamlMap):
            pairs = fields.pop("metadata")
            metadata = {key: self._compile(pairs, key) for key in pairs}
        compiled = {key: self._compile(raw, key, flag=key in _FLAGS) for key in fields}
        return Section(kind, compiled.pop("each", None), compiled, metadata)

    def _expression(self, raw: YamlMap, key: str) -> Expression | None:
        return self._compile(raw, key) if key in raw else None

    def _compile(self, raw: YamlMap, key: str, *, flag: bool = False) -> Expression:
        text = raw[key]
        if not (isinstance(text, str) or (flag and isinstance(text, bool))):
            advice = "put it in quotes if it opens with [ or {, and a number in backticks"
            raise raw.error(key, f"{key} takes a JMESPath expression; {advice}")
        expression = Expression(text, raw.where(key), self.names, condition=flag or key == "when")
        if key in _LISTS and expression.drops_items:
            problem = f"a filter or slice in `{key}` would drop items unseen"
            raise raw.error(key, f"{problem}; give all to `events`, and sort them by `rules`")
        return expression

    def _mappings_under(self, raw: YamlMap, key: str) -> list[YamlMap]:
        items: list[Any] = raw[key] if isinstance(raw[key], list) else [raw[key]]
        if not items or not all(isinstance(item, YamlMap) and item for item in items):
            example = "when: ..." if key == "rules" else f"{next(iter(SECTIONS[key]))}: ..."
            raise raw.error(key, f"{key} takes keys and expressions, as in {{{example}}}")
        return items
