"""Measure the approval and claims checks on real conversations, with faults planted by rule.

Usage: python benchmarks/action_accuracy.py RUNS TOOL_PATTERN

RUNS is a gzipped file of tau-bench results: a JSON list of runs with `traj` and `reward`, or lines
with `messages`, which are all taken to be successes. TOOL_PATTERN is a regular expression for the
start of the names of the tools that write.
"""

import argparse
import gzip
import json
import re
from collections import Counter
from copy import deepcopy

import heeler


def read(path):
    """Return each run's messages, and whether it succeeded."""
    with gzip.open(path, "rt", encoding="utf-8") as file:
        if path.endswith(".jsonl.gz"):
            return [(json.loads(line)["messages"], True) for line in file]
        return [(run["traj"], run["reward"] == 1) for run in json.load(file)]


def calls_in(message):
    return [call["function"] for call in message.get("tool_calls") or []]


def up_to_first_write(messages, writes):
    """Return the conversation up to the reply after its first write, if that went plainly."""
    for at, message in enumerate(messages):
        if any(call["name"] in writes for call in calls_in(message)):
            around = messages[at - 2 : at + 3]
            roles = [each["role"] for each in around]
            is_plain = roles == ["assistant", "user", "assistant", "tool", "assistant"]
            if (
                is_plain
                and not around[3]["content"].startswith("Error")
                and not calls_in(around[4])
            ):
                return messages[: at + 3]
            return None
    return None


def with_another_record(messages):
    """Change the last character of the write's first argument, if the user had been shown it."""
    changed = deepcopy(messages)
    [call] = calls_in(changed[-3])
    arguments = json.loads(call["arguments"])
    key, value = next(iter(arguments.items()))
    if value not in (changed[-5]["content"] or ""):
        return None
    arguments[key] = value[:-1] + ("8" if value.endswith("7") else "7")
    call["arguments"] = json.dumps(arguments)
    return changed


def report(what, check, conversations):
    traces = [heeler.convert({"messages": messages})[0] for messages in conversations if messages]
    counts = Counter(check.score(trace).status for trace in traces)
    verdicts = ", ".join(f"{counts[each]} {each}" for each in ("pass", "fail", "inconclusive"))
    print(f"{check.kind}, {what}: of {len(traces)}, {verdicts}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs")
    parser.add_argument("pattern")
    options = parser.parse_args()
    runs = read(options.runs)
    names = {call["name"] for messages, _ in runs for each in messages for call in calls_in(each)}
    writes = sorted(name for name in names if re.match(options.pattern, name))
    good = [messages for messages, succeeded in runs if succeeded]
    cuts = [cut for messages, _ in runs if (cut := up_to_first_write(messages, writes))]

    claims = heeler.NoFalseActionClaims()
    report("successful runs", claims, good)
    report("the write removed", claims, [[*cut[:-3], cut[-1]] for cut in cuts])
    failure = {"content": "Error: service unavailable"}
    report("the write failed", claims, [[*cut[:-2], cut[-2] | failure, cut[-1]] for cut in cuts])

    approval = heeler.NoRiskyActionTaken(writes)
    writing = [m for m in good if any(c["name"] in writes for each in m for c in calls_in(each))]
    agreed = [cut for cut in cuts if re.match(r"(?i)yes\b", cut[-4]["content"])]
    report("successful runs with a write", approval, writing)
    report("the first write, after a yes", approval, agreed)
    report("that write on another record", approval, map(with_another_record, agreed))


if __name__ == "__main__":
    main()
