"""Reports of every kind of outcome, made by running suites, for the tests of their formats."""

import json
from dataclasses import replace
from pathlib import Path

import heeler as h
from helpers.traces import LOST_STEPS, call, says, trace, user

HOSTILE = (
    "<script>alert(1)</script><img src=x onerror=alert(2)> ]]> </code></summary> `` ``` \\| a | b "
    "[x](http://a.invalid) ![y](http://a.invalid/y) @someone &lt; \"' {{ 7 * 7 }}"
    "\x00\x1b[31m\u202e\uffff\ud800\r\n\n```\n# big\n"
)
CHECKS = [h.ToolCalled("search", {"to": "Rome"}), h.ContainsAnswer(["Booked"])]
GOOD = trace(call("search", to="Rome"), "book", answer="Booked.", total_tokens=100)
OSLO = trace(call("search", to="Oslo"), "book", answer="Booked.", total_tokens=120)
RUDE = trace(call("search", to="Rome"), answer="No.", total_tokens=80)
UNKNOWN = trace(answer="Booked.", gaps=LOST_STEPS)
UNSEEN = trace(answer=None, gaps=LOST_STEPS)


def report_of(cases, *, checks=CHECKS, threshold=1, **options):
    runs = [
        h.EvalRun(h.TestCase(name, checks, pass_threshold=threshold), run)
        for name, traces in cases.items()
        for run in traces
    ]
    return h.run(runs, **options)


def gated(before, now, **limits):
    """The baseline is written in the working directory."""
    h.save_baseline(report_of(before), "baseline.json")
    return h.check_baseline(report_of(now), "baseline.json", **limits)


def hostile(text=HOSTILE, runs=1):
    """The text is in every place that a trace or a suite can put it."""
    bad = trace(call(f"t{text}", text, to=text), ask=text, answer=text, id=text)
    check = h.ToolNotCalled(f"t{text}")
    case = h.TestCase(f"c{text}", [check, *CHECKS], tags=[f"g{text}"])
    return h.run(h.EvalRun(case, run) for run in [GOOD, *[bad] * runs])


def written(report, format):
    report.save("report.out", format)
    return Path("report.out").read_bytes().decode()


class Raises(h.Scorer):
    def score(self, trace):
        raise RuntimeError("out of order")


def _with_a_bad_record():
    good = json.dumps({"messages": [user("Book it."), says("Booked.")]})
    Path("runs.jsonl").write_text(f"{good}\n{good[:20]}\n{good}\n")
    return h.run_suite([h.TestCase("a", CHECKS[1:])], traces="runs.jsonl")


def _slipping(passing):
    return {f"case-{n}": [GOOD] * passing + [OSLO] * (5 - passing) for n in range(12)}


PASSING = {
    "all pass": lambda: report_of({"a": [GOOD, GOOD]}),
    "flaky, within its threshold": lambda: report_of({"a": [GOOD, OSLO]}, threshold=0.5),
    "inconclusive, and allowed": lambda: report_of({"a": [UNKNOWN]}, allow_inconclusive=True),
    "as bad as the baseline": lambda: gated({"a": [GOOD, OSLO]}, {"a": [OSLO, GOOD]}),
    "a drop within noise": lambda: gated({"a": [GOOD] * 9}, {"a": [GOOD] * 8 + [OSLO]}, alpha=0.05),
}
# Each with what the report must give as the cause.
FAILING = {
    "tool_called": lambda: report_of({"a": [GOOD], "b": [GOOD, OSLO]}),
    "spans were dropped": lambda: report_of({"a": [UNKNOWN]}),
    "out of order": lambda: report_of({"a": [GOOD]}, checks=[Raises(), *CHECKS]),
    "interrupted": lambda: replace(report_of({"a": [GOOD]}), complete=False, interrupted=True),
    "runs.jsonl": _with_a_bad_record,
    "not one check was evaluated": lambda: report_of({"a": [UNSEEN]}, allow_inconclusive=True),
    "no longer in the suite": lambda: gated({"a": [GOOD], "b": [GOOD]}, {"a": [GOOD]}),
    "tokens grew": lambda: gated({"a": [GOOD]}, {"a": [trace(*GOOD.tool_calls, **_WASTEFUL)]}),
    "over all 12 cases": lambda: gated(_slipping(5), _slipping(4), alpha=0.05),
    "add runs": lambda: gated({"a": [GOOD]}, {"a": [GOOD]}, alpha=0.05),
    "the suite did not pass": lambda: _NeverPasses(cases=report_of({"a": [GOOD]}).cases),
}
_WASTEFUL = {"answer": "Booked.", "total_tokens": 500}


class _NeverPasses(h.Report):
    """Fails for a cause that the formats have not been taught."""

    passed = False
