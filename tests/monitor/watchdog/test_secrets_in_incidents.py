"""An imported or received run is stored whole, but what is said of it has no secret."""

import pytest

from heeler import ToolCall

REFUSED = "marmalade was refused"


@pytest.mark.parametrize(("of_run", "of_call"), [(REFUSED, None), (None, REFUSED)])
def test_an_error_may_quote_a_password_that_only_its_run_labels(scene, of_run, of_call):
    login = ToolCall("login", {"password": "marmalade"}, error=of_call)
    last = scene.add(12, error=of_run, tool_calls=[login])
    assert scene.check()
    said = " ".join(incident.message for incident in scene.incidents)
    assert "[masked] was refused" in said
    assert "marmalade" not in said
    stored = scene.store.get_trace(last)
    assert (stored.error, stored.tool_calls[0].error) == (of_run, of_call)
