"""Plant a fault in real framework runs, amid harmless noise, and see whether it ranks first.

A suspect is right if it is at the planted turn: its model call, its tool call, or a part of that.

Needs: heeler[all] langchain langchain-openai llama-index-llms-openai openai-agents
Usage: python benchmarks/planted_faults.py [--runs N] [--seed N] [-v]
"""

import argparse
import logging
import os
import random
import sys
from collections import defaultdict
from contextlib import suppress
from itertools import product

from planted_kinds import FAULTS, plan
from planted_plans import CUT_AT, TOO_LONG

import heeler
from heeler.testing import Call, Reply, ScriptedOpenAI, Tokens

LEAST = 0.9


class LimitedModel(ScriptedOpenAI):
    """It also runs out of output tokens, and of context."""

    def _play(self, path, request):
        status, body = super()._play(path, request)
        if status == TOO_LONG:
            body["error"]["message"] = "This model's maximum context length is 128000 tokens."
            return 400, body
        if status == 200 and body["usage"]["completion_tokens"] == CUT_AT:
            body["choices"][0]["finish_reason"] = "length"
        return status, body


def record(server, framework, planned):
    replies = [
        Reply(
            None if turn.tool else turn.result,
            [Call(turn.tool, turn.arguments, f"turn_{number}")] if turn.tool else [],
            Tokens(100, turn.tokens),
            turn.status,
            turn.failures,
        )
        for number, turn in enumerate(planned.turns)
    ]
    url = server.script(*replies, *replies[-1:] * 10)  # a framework may ask again for an answer
    with heeler.capture() as captured, suppress(Exception):  # some faults end the run
        framework(planned, url)
    asked = [span for span in captured.trace.spans if span.kind == "llm"]
    if len(asked) <= min(planned.planted, default=len(planned.turns) - 1):
        sys.exit(f"{framework.__name__} stopped before the planted turn: {captured.trace.error}")
    return captured.trace


def recorded_runs(runs, seed):
    os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")
    logging.disable()
    from planted_agents import FRAMEWORKS

    rng = random.Random(seed)
    with LimitedModel() as server:
        for _, fault, framework in product(range(runs), [*FAULTS, *[None] * 4], FRAMEWORKS):
            kind = fault.__name__ if fault else None
            planned = plan(rng, fault)
            yield kind, framework.__name__, planned, record(server, framework, planned)


def turn_of(node, graph, planned):
    """Count by the ids in the script, since a framework may repeat a model call."""
    for step in [node, *graph.ancestors(node)]:
        if step.call:
            return int(step.call.id.removeprefix("turn_"))
    if node.kind == "answer":
        return len(planned.turns) - 1
    earlier = [call for call in graph.calls if call.position < node.position]
    return turn_of(earlier[-1], graph, planned) + (node.kind == "llm") if earlier else 0


def report(runs, *, verbose):
    first, alarms, named = defaultdict(list), [], []
    for kind, framework, planned, trace in runs:
        analyses = [heeler.analyze(trace, checks=checks) for checks in (planned.checks(), ())]
        if errors := analyses[0].errors:
            sys.exit(f"a rule broke: {errors}")
        tops = [analysis.causes[0] if analysis.causes else None for analysis in analyses]
        likely = [bool(top and top.likely) for top in tops]
        if kind is None:
            alarms.append(any(likely))
            right = [not any(likely)] * 2
        else:
            graph = analyses[0].graph
            right = [
                bool(t) and turn_of(t.finding.node, graph, planned) in planned.planted for t in tops
            ]
            named.append([hit and sure for hit, sure in zip(right, likely, strict=True)])
            for group in (kind, f"on {framework}", "all"):
                first[group].append(right)
        for analysis in (a for a, hit in zip(analyses, right, strict=True) if verbose and not hit):
            causes = [(c.chain[0], c.confidence, c.likely) for c in analysis.causes[:3]]
            print(f"missed {kind} on {framework}, failing {list(analysis.failed_checks)}: {causes}")
    print(f"{'The planted step ranks first':30}{'with checks':>16}{'without':>16}")
    for group in sorted(first, key=lambda group: (group == "all", group.startswith("on "))):
        print(f"{group:30}{columns(first[group])}")
    print(f"{'and is called a likely cause':30}{columns(named)}")
    print(f"A likely cause in {sum(alarms)} of {len(alarms)} runs with noise alone")
    return min(map(sum, zip(*first["all"], strict=True))) / len(first["all"])


def columns(rows):
    hits = map(sum, zip(*rows, strict=True))
    return "".join(f"{f'{count}/{len(rows)}':>11}{count / len(rows):5.0%}" for count in hits)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="for each fault and framework")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("-v", "--verbose", action="store_true", help="show each miss")
    options = parser.parse_args()
    return report(recorded_runs(options.runs, options.seed), verbose=options.verbose) < LEAST


if __name__ == "__main__":
    sys.exit(main())
