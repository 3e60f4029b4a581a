import sys
from types import ModuleType

import heeler


def test_a_module_that_is_still_being_imported_does_not_break_the_hook(monkeypatch):
    """Its classes are not there yet, and the hook is installed again once they are."""
    name = "websockets.asyncio.client"
    monkeypatch.setitem(sys.modules, name, ModuleType(name))
    with heeler.capture() as captured, heeler.span("search", kind="tool"):
        pass
    assert "could not be installed" not in captured.trace.gaps.get("steps", "")
