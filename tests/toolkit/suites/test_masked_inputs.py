"""A pinned case's input has marks, and still takes the runs of its own task alone."""

import pytest

import heeler
from heeler_toolkit._suites.case import selects


@pytest.mark.parametrize(
    ("given", "is_taken"),
    [
        ("Pay with 4111 1111 1111 1111 (now).", True),
        ("pay with [redacted-card-kqzvxb] (now)", True),
        ("Pay with cash or by card (now)", False),
        ("Pay with 4111 1111 1111 1111 (later)", False),
    ],
)
def test_a_mark_in_a_cases_input_stands_for_one_secret(given, is_taken):
    case = heeler.TestCase("pay", [heeler.StatusOk()], input="Pay with [redacted-card-1] (now)")
    assert selects(case, heeler.AgentTrace(given, "Paid")) is is_taken
