"""Which recorded traces belong to a case."""

from heeler._json import as_text
from heeler._language.text import normalise
from heeler._schema.trace import AgentTrace
from heeler._scorers.matchers import equals, show
from heeler._text import quote
from heeler_toolkit._suites.case import TestCase, messages_of

CASE_KEY = "heeler.case"
"""The metadata key that names the case for which an agent was run."""


def takes(case: TestCase, trace: AgentTrace) -> bool:
    if case.select is not None:
        facts = {"name": trace.name, "id": trace.id, "metadata": trace.metadata}
        return equals(dict(case.select), facts, subset=True)
    if (message := _user_message(case)) is not None:
        return trace.input is not None and gist(trace.input) == gist(message)
    return True


def why_unmatched(case: TestCase) -> str:
    if case.select is not None:
        return f"no trace matches select: {show(dict(case.select))}"
    return f"no trace has the input {quote(_user_message(case))}"


def group_of(case: TestCase, trace: AgentTrace) -> str | None:
    """Return the trace's value for the case's ``group_by`` key, if both exist."""
    value = None if case.group_by is None else trace.metadata.get(case.group_by)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else as_text(value)


def _user_message(case: TestCase) -> str | None:
    if case.input is None and case.turns is None:
        return None
    return str(messages_of(case)[0]["user_message"])


def gist(message: str) -> str:
    return normalise(message).rstrip(" .!?,;:。")
