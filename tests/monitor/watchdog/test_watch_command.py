import json
import re
import signal
import sys
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE, Popen

import pytest

from helpers.webhook_servers import TOKEN, DiscordHook, Hook, SlackHook


def test_from_a_quiet_store_to_an_alert_and_its_recovery(cli, scene):
    scene.add(3, ago=30)
    done = cli("watch", "--file", "log/alerts.jsonl")
    assert (done.exit_code, done.stdout) == (0, "")
    assert "3 runs and 0 tool calls in the last 2 hours; 0 open incidents" in done.stderr

    scene.add(3, ago=20, error="boom\x1b[2J")
    assert cli("watch", "--window", "10m").exit_code == 0
    done = cli("watch", "--file", "log/alerts.jsonl")
    assert done.exit_code == 1
    assert done.stdout.startswith("ALERT #1 error_rate in support\n  3 of the last 6 calls failed")
    assert "\x1b" not in done.output
    done = cli("watch", "--file", "log/alerts.jsonl")
    assert (done.exit_code, done.stdout) == (1, "")
    assert "#1 error_rate in support: 3 of the last 6" in done.stderr

    scene.add(10)
    done = cli("watch", "--file", "log/alerts.jsonl")
    assert (done.exit_code, done.stdout.split()[:2]) == (0, ["RECOVERED", "#1"])
    lines = Path("log/alerts.jsonl").read_text().splitlines()
    assert [json.loads(line)["event"] for line in lines] == ["alert", "recovered"]


def test_urls_come_from_the_environment_and_one_failure_stops_no_other(cli, scene, monkeypatch):
    scene.add(6, error="boom")
    with DiscordHook() as discord, SlackHook() as slack, Hook() as plain:
        for name, hook in (("DISCORD", discord), ("SLACK", slack), ("WEBHOOK", plain)):
            monkeypatch.setenv(f"HEELER_{name}_URL", hook.url)
        discord.script = [(401, {}, discord.url)]
        done = cli("watch", "--file", ".")
        assert (done.exit_code, len(slack.taken), len(plain.taken)) == (2, 1, 1)
        assert "error: 1 alert for Discord kept for a later pass: it answered 401" in done.stderr
        assert "Is a directory" in done.stderr
        assert TOKEN not in done.output + cli("watch", "--help").output
        assert cli("watch").exit_code == 1
    assert [len(hook.taken) for hook in (discord, slack, plain)] == [1, 1, 1]


@pytest.mark.parametrize(
    "arguments",
    [
        ["--slack", f"hooks.test/{TOKEN}"],
        ["--webhook", f"file:///{TOKEN}"],
        ["--webhook", f"http://127.0.0.1:port/{TOKEN}"],
        ["--discord", f"http://127.0.0.1/{TOKEN}\r\nHost: x"],
        ["--file", f"https://hooks.test/{TOKEN}"],
        [f"https://hooks.test/{TOKEN}"],
    ],
)
def test_a_misplaced_url_is_an_error_that_does_not_show_it(cli, scene, arguments):
    done = cli("watch", *arguments)
    assert (done.exit_code, TOKEN in done.output) == (2, False)
    assert "URL" in done.stderr


def test_what_keeps_it_from_its_job(cli, db):
    for arguments, words in [
        ([], "there is no store"),
        (["--every", "1m"], "there is no store"),
        (["--every", "0s"], "longer than 0s"),
        (["--window", "2"], "is no period"),
        (["--config", "absent.toml"], "absent.toml: No such file"),
        (["--suite", "absent.yaml"], "absent.yaml"),
    ]:
        done = cli("watch", *arguments)
        assert (done.exit_code, words in done.stderr) == (2, True), done.stderr


def test_alerts_are_not_added_to_the_store_itself(cli, scene):
    for file in scene.database.files():
        assert "it is the store" in cli("watch", "--file", file).stderr


def test_thresholds_for_all_and_for_one_agent(cli, scene, write):
    for agent in ("support", "batch", "mail"):
        scene.history(10, agent=agent)
        scene.add(3, agent=agent, total_latency_ms=9000)
    assert cli("watch").exit_code == 0
    write(
        "pyproject.toml",
        """
        [tool.heeler.watch]
        latency = 4
        agents.batch.latency = false
        agents.mail = {latency = 5, silence = "1d"}
        agents.planned.cost = 2
        """,
    )
    done = cli("watch")
    assert (done.exit_code, [incident.agent for incident in scene.incidents]) == (1, ["support"])
    assert "warning: there are thresholds for the agent 'planned'" in done.stderr


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        ("latancy = 4", "unknown key 'latancy'; did you mean 'latency'?"),
        ("agent.support.latency = 4", "did you mean 'agents'?"),
        ("agents.support.eror-rate = 0.5", "agents.support: unknown key 'eror_rate'"),
        ("agents.suport.latency = 4", "'suport', which has no runs; did you mean 'support'?"),
        ("error_rate = 30", "error_rate: it must be a share between 0 and 1"),
        ("latency = nan", "a factor above 1"),
        ("tokens = true", "a factor above 1"),
        ("min_calls = false", "a whole number"),
        ("silence = 30", "is no period"),
        ("agents = 1", "agents must be a table"),
        ("latency =", "Invalid value"),
    ],
)
def test_a_typo_in_the_thresholds_is_an_error(cli, scene, write, toml, words):
    scene.add()
    done = cli("watch", "--config", write("watch.toml", toml))
    assert (done.exit_code, words in done.stderr) == (2, True), done.stderr


def test_a_suite_and_accepting_its_incident(cli, scene, write):
    suite = write(
        "suite.yaml", {"id": "looks", "asserts": [{"kind": "used_tools", "required": ["a"]}]}
    )
    scene.add(2)
    done = cli("watch", "--suite", suite)
    assert (done.exit_code, "scored 2 new runs" in done.stderr) == (1, True), done.stderr
    assert "there is no open incident #2" in cli("watch", "--accept", "2").stderr
    done = cli("watch", "--suite", suite, "--accept", "1")
    assert (done.exit_code, done.stdout.split()[:2]) == (0, ["ACCEPTED", "#1"])


@contextmanager
def watching(*arguments):
    command = [sys.executable, "-m", "heeler", "watch", "--every", "0.2s", *arguments]
    with Popen(command, stdout=PIPE, stderr=PIPE, text=True) as watcher:
        try:
            yield watcher
        finally:
            watcher.kill()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_every_goes_on_until_it_is_told_to_stop(scene, stop):
    with watching() as watcher:
        assert any("has no runs yet" in line for line in watcher.stderr)
        scene.add(6, error="boom")
        assert watcher.stdout.readline().startswith("ALERT #1")
        watcher.send_signal(stop)
        out, err = watcher.communicate(timeout=60)
    assert (watcher.returncode, "ALERT" in out, "Traceback" in err) == (0, False, False)


def test_every_outlasts_a_store_that_cannot_be_reached(cli, port):
    url = f"postgresql://me@127.0.0.1:{port}/runs"
    assert cli("watch", "--db", url).exit_code == 2
    with watching("--db", url) as watcher:
        for _ in range(2):
            assert re.search("cannot be reached.*will try again", watcher.stderr.readline())


def test_a_store_with_no_runs_is_nothing_to_check(scene, cli):
    result = cli("watch")
    assert result.exit_code == 2
    assert "has no runs yet" in result.stderr
