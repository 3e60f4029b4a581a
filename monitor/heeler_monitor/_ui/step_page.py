"""One step of a run in full, and what came of replaying it."""

from collections.abc import Mapping

from heeler import ExecutionGraph, HeelerError
from heeler_monitor._ui.graph import Outline
from heeler_monitor._ui.navigation import Part, index_in
from heeler_monitor._ui.replay_form import (
    ReplayForm,
    as_typed,
    attribute_fields,
    main_fields,
    run_replay,
    step_in,
    usual_keys,
)
from heeler_monitor._ui.run_page import MESSAGES_ON_A_PAGE, StoredRun
from heeler_toolkit.internals import Node, Replay, safety_of


class StepPage:
    def __init__(self, run: StoredRun, graph: ExecutionGraph, node: Node, key: str | None) -> None:
        self.run, self.node, self.safety = run, node, safety_of(node)
        self.outline = Outline(graph, (), everything=False)
        self.entry = self.outline.entries[node.id]
        self.fields, self.attributes = main_fields(node, run.trace), attribute_fields(node)
        recorded = {f.key: f.value for f in (*self.attributes, *self.fields) if f.key is not None}
        keys = dict.fromkeys([*usual_keys(node), *recorded, *([] if key is None else [key])])
        self.form = ReplayForm([(node.label, node, list(keys))], node, key)
        if key is not None and recorded.get(key) is not None:
            self.form.value = as_typed(recorded[key])
        self.prompt = self._prompt_part(None)
        self.key = key
        self.replay: Replay | None = None
        self.problem: str | None = None

    @classmethod
    def asked_for(cls, run: StoredRun, asked: Mapping[str, str]) -> "StepPage":
        graph = ExecutionGraph(run.trace)
        page = cls(run, graph, run.node(graph, asked["step"]), asked.get("key"))
        page.prompt = page._prompt_part(index_in(asked.get("message")))
        return page

    @classmethod
    def replayed(cls, run: StoredRun, posted: Mapping[str, str]) -> "StepPage":
        """If the replay is refused, the page says why, and its form keeps what was typed."""
        graph = ExecutionGraph(run.trace)
        page = cls(run, graph, *step_in(graph, posted.get("target", "")))
        page.form.value = posted.get("value", "").replace("\r\n", "\n")
        page.form.allow_unsafe = "allow_unsafe" in posted
        try:
            page.replay = run_replay(graph, page.node, page.form)
        except HeelerError as error:
            page.problem = str(error)
        return page

    def _prompt_part(self, index: int | None) -> Part:
        """A long prompt is shown from its end, where its news is."""
        total = len(self.node.span.input_messages or ()) if self.node.span else 0
        return Part.around(total if index is None else index, total, MESSAGES_ON_A_PAGE)
