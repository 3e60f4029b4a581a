"""A child that an agent forks ends with its own status, and does none of the parent's work."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from helpers.heeler_process import SUITE, heeler

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
AGENTS = """
    import asyncio, os, sys, tempfile

    own_folder = tempfile.TemporaryDirectory()
    statuses = []

    def plain(ending):
        if not (child := os.fork()):
            return eval(ending)
        statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        assert os.path.exists(own_folder.name)
        return "Done."

    def streaming(ending):
        yield plain(ending)

    async def coroutine(ending):
        await asyncio.sleep(0)
        return plain(ending)

    def awaitable(ending):
        return coroutine(ending)

    async def with_a_task(ending):
        return await asyncio.create_task(coroutine(ending))

    def exits(message):
        return plain("sys.exit(0)")
"""
ENDINGS = {"sys.exit()": 0, "sys.exit(7)": 7, "sys.exit('why')": 1, "1 / 0": 1, "'Done.'": 0}
EVERY_WAY = """
    import asyncio, json, heeler, agents

    cases = [heeler.TestCase(e, [heeler.ContainsAnswer(["Done"])], input=e) for e in {endings}]
    ways = dict(
        here=lambda agent: heeler.run_suite(cases, agent=agent),
        threads=lambda agent: heeler.run_suite(cases, agent=agent, timeout=50),
        together=lambda agent: heeler.run_suite(cases, agent=agent, concurrency=3),
        own_loop=lambda agent: asyncio.run(heeler.arun_suite(cases, agent=agent)),
    )
    for way, run in ways.items():
        for name in "plain", "streaming", "coroutine", "awaitable", "with_a_task":
            agents.statuses.clear()
            passed = run(getattr(agents, name)).passed
            print(json.dumps([way, name, passed, sorted(agents.statuses)]))
"""


def test_a_child_ends_with_its_own_status(write):
    write("agents.py", AGENTS)
    script = write("script.py", EVERY_WAY.format(endings=list(ENDINGS)))
    command = [sys.executable, "-u", script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=100, check=True)
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(passed, len(statuses)) for _, _, passed, statuses in results] == [(True, 5)] * 20
    # On the caller's loop, a task's SystemExit goes to the caller, and Heeler sees a cancellation.
    for way, name, _, statuses in results[:-1]:
        assert statuses == sorted(ENDINGS.values()), (way, name)
    assert "ZeroDivisionError" in done.stderr
    assert "why\n" in done.stderr


def test_a_child_saves_no_run_and_writes_no_report(write):
    write("agents.py", AGENTS)
    options = ["--runs", "3", "--save-traces", "runs", "--json-out", "-"]
    done = heeler("run", write("suite.yaml", SUITE), "--agent", "agents:exits", *options)
    assert json.loads(done.stdout)["cases"][0]["passing_runs"] == 3
    assert len(list(Path("runs").iterdir())) == 3


def test_what_a_child_wrote_and_recorded_is_kept(write):
    write(
        "agent.py",
        """
        import os, sys, heeler

        class Store:
            def save(self, traces):
                open("stored", "w").close()

        def reply(message):
            if not os.fork():
                notes = open("notes", "w")
                notes.write("from the child")
                with heeler.capture(store=Store()):
                    pass
                sys.exit()
            os.wait()
            return "Done."
        """,
    )
    assert heeler("run", write("suite.yaml", SUITE), "--agent", "agent:reply").returncode == 0
    assert Path("notes").read_text() == "from the child"
    assert Path("stored").exists()


@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_child_of_a_check_or_of_a_suite_ends_there_too(write, workers):
    write("agents.py", AGENTS)
    write("run.json", [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hi"}])
    write(
        "suite.py",
        """
        import agents, heeler
        agents.plain("sys.exit(3)")

        @heeler.scorer
        def forks(trace):
            agents.plain("sys.exit(7)")
            agents.plain("True")
            return agents.statuses == [3, 7, 0]

        def evals():
            return [heeler.TestCase("c", [forks], traces="run.json")]
        """,
    )
    done = heeler("run", "suite.py", "--workers", workers, "--json-out", "-")
    assert json.loads(done.stdout)["passed"]
