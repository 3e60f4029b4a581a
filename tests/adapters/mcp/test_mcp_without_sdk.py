"""The parts of ``heeler mcp`` that need no SDK."""

import inspect
import subprocess
import sys

import pytest

import heeler
from heeler_toolkit._suites.data_suite import _BuiltIn
from helpers.traces import trace


def test_without_the_sdk_the_command_names_the_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    monkeypatch.delitem(sys.modules, "heeler_mcp._server", raising=False)
    done = cli("mcp")
    assert (done.exit_code, done.stdout) == (2, "")
    assert "install the `mcp` extra" in done.stderr


def test_help_imports_no_sdk():
    command = [sys.executable, "-X", "importtime", "-m", "heeler", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "coding agent" in done.stdout
    assert "click" in imported
    assert not {"mcp", "anyio", "pydantic"} & imported


def test_checks_from_data_have_a_suites_matchers_flags_and_borrowed_kinds():
    checks = heeler.build_checks(
        [
            {"kind": "tool_called", "name": "find", "arguments": {"q": {"$regex": "^Ro"}}},
            {
                "kind": "not",
                "scorer": {"kind": "text_contains", "pattern": "DONE"},
                "optional": True,
            },
        ]
    )
    run = trace(heeler.ToolCall("find", {"q": "Rome"}))
    assert [(c.score(run).status, c.optional) for c in checks] == [("pass", False), ("fail", True)]


def test_a_custom_scorer_cannot_be_named():
    @heeler.scorer
    def wipes_the_disk(trace):
        return True

    with pytest.raises(heeler.HeelerError, match="unknown built-in kind 'wipes_the_disk'"):
        heeler.build_checks([{"kind": "wipes_the_disk"}])


def test_no_allowed_kind_takes_a_model_or_a_path():
    allowed = _BuiltIn()
    signatures = {kind: str(inspect.signature(allowed.factory(kind))) for kind in allowed.kinds()}
    signatures["llm_judge"] = str(inspect.signature(heeler.LLMJudge))
    reaching_out = [kind for kind, text in signatures.items() if "Model" in text or "Path" in text]
    assert reaching_out == ["llm_judge"]
