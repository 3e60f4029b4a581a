"""The judge on a real server. The model is too small to judge, so its opinion is not tested."""

import pytest

from heeler import LLMJudge
from helpers.traces import call, trace

RUN = trace(
    call("book", "Booked AZ1.", city="Rome"), ask="Fly me to Rome.", answer="You are on AZ1."
)


@pytest.fixture
def judge(local_url, tmp_path):
    def build(**options):
        model = f"openai:smollm2@{local_url}"
        criteria = "The agent booked a flight to Rome."
        return LLMJudge(criteria, model, temperature=0, timeout=600, cache=tmp_path, **options)

    return build


@pytest.mark.parametrize(
    "options", [{}, {"labels": ["done", "undone"], "passing_labels": ["done"]}]
)
def test_it_gives_a_typed_verdict_that_is_counted_and_cached(judge, options):
    verdict = judge(**options).score(RUN)
    print(verdict)
    assert verdict.status in ("pass", "fail")
    assert verdict.judging.input_tokens > 100
    again = judge(**options).score(RUN)
    assert (again.reason, again.judging.calls, again.judging.cached) == (verdict.reason, 0, 1)


def test_a_trace_beyond_the_context_window_is_an_error(judge):
    verdict = judge().score(trace(call("search", "a flight to Rome, " * 1000)))
    print(verdict)
    assert verdict.status == "error"
    assert "context" in verdict.reason
