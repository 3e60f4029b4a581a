"""What the monitor takes from the rest of Heeler, and what recording loads into an agent."""

import ast
import subprocess
import sys
from pathlib import Path

import heeler
import heeler_monitor
from heeler import plugin
from heeler_toolkit import internals


def test_the_internals_are_all_used_and_none_is_public():
    used = {
        alias.name
        for file in Path(heeler_monitor.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.module == internals.__name__
        for alias in node.names
    }
    assert used == set(internals.__all__)
    for module in (heeler, plugin):
        for name in used.intersection(module.__all__):
            assert getattr(module, name) is not getattr(internals, name), name


def test_watching_a_function_imports_no_library_of_the_monitor_or_the_commands():
    code = "import sys, heeler_monitor; heeler_monitor.watched('agent')(len); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "heeler_monitor._recording" in loaded
    assert {"sqlalchemy", "fastapi", "click", "rich"}.isdisjoint(loaded)
