import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from subprocess import Popen
from threading import Barrier, Event

import pytest

from heeler_monitor._store.tables import destinations, metadata
from heeler_monitor._watchdog import leases
from heeler_monitor._watchdog.alerts import destinations as webhooks, outbox
from heeler_monitor._watchdog.alerts.destinations import Discord, Slack, Webhook
from heeler_monitor._watchdog.alerts.messages import Alert
from heeler_monitor._watchdog.alerts.outbox import Outbox
from heeler_monitor._watchdog.inspection import Inspector
from heeler_monitor._watchdog.leases import Lease
from helpers.webhook_servers import TOKEN, DiscordHook, Hook, SlackHook

HOSTILE = "@everyone <!channel> <@U1> <@123> ``` [pay](https://x.test) &\x1b[2J\nALERT"


@pytest.fixture
def hook():
    with Hook() as running:
        yield running


def deliver(scene, destination):
    problems = Outbox(scene.database, destination, Event()).deliver()
    assert TOKEN not in str(problems)
    return problems


def open_incidents(scene, *agents):
    for agent in agents or ["support"]:
        scene.add(6, agent=agent, error="boom")
    scene.check()


def recover(scene):
    scene.wait(minutes=10)
    scene.add(8)
    scene.check()


def events_taken(hook):
    return [(alert["event"], alert["agent"]) for alert in hook.taken]


def test_an_incident_alerts_once_and_again_on_recovery(scene, hook):
    open_incidents(scene)
    for step in (None, None, recover, None):
        if step:
            step(scene)
        assert deliver(scene, Webhook(hook.url)) == []
    assert events_taken(hook) == [("alert", "support"), ("recovered", "support")]
    assert hook.taken[0]["message"].startswith("6 of the last 6 calls failed")
    assert hook.requests[0].headers["User-Agent"].startswith("heeler/")


@pytest.mark.parametrize(
    ("status", "tries", "words"),
    [(500, 3, "500"), (429, 3, "429"), (None, 3, "cannot be reached"), (403, 1, "403 Forbidden")],
)
def test_a_failed_delivery_is_kept_and_retried_in_order(scene, hook, status, tries, words):
    hook.script = [(status, {}, hook.url)] * tries * 2
    open_incidents(scene)
    [problem] = deliver(scene, Webhook(hook.url))
    assert "1 alert for the webhook kept" in problem
    assert words in problem
    recover(scene)
    open_incidents(scene, "mail")
    assert "3 alerts" in deliver(scene, Webhook(hook.url))[0]
    assert len(hook.requests) == tries * 2
    assert deliver(scene, Webhook(hook.url)) == []
    assert events_taken(hook) == [("alert", "support"), ("recovered", "support"), ("alert", "mail")]
    with scene.database.reading() as connection:
        stored = [connection.execute(table.select()).all() for table in metadata.tables.values()]
    assert TOKEN not in str(stored)


def test_an_alert_that_is_refused_does_not_block_the_next(scene, hook):
    hook.script = [(400, {}, "")]
    open_incidents(scene, "a", "b")
    assert "refused the alert #1: it answered 400" in deliver(scene, Webhook(hook.url))[0]
    assert deliver(scene, Webhook(hook.url)) == []
    assert (events_taken(hook), len(hook.requests)) == ([("alert", "b")], 2)


@pytest.mark.parametrize(
    ("headers", "body"), [({"Retry-After": "0.3"}, ""), ({}, '{"retry_after": 0.3}')]
)
def test_a_short_wait_is_kept_to(scene, hook, headers, body):
    hook.script = [(429, headers, body)]
    open_incidents(scene)
    assert deliver(scene, Webhook(hook.url)) == []
    assert hook.requests[1].time - hook.requests[0].time >= 0.3


@pytest.mark.parametrize("as_date", [False, True])
def test_a_long_wait_outlasts_the_pass(scene, hook, as_date):
    date = format_datetime(datetime.now(UTC) + timedelta(minutes=22), usegmt=True)
    hook.script = [(429, {"Retry-After": date if as_date else "1320"}, "[]")]
    open_incidents(scene)
    for _ in range(2):
        assert "429" in deliver(scene, Webhook(hook.url))[0]
    assert len(hook.requests) == 1
    with scene.database.writing() as connection:
        connection.execute(destinations.update().values(not_before=datetime.now(UTC)))
    assert (deliver(scene, Webhook(hook.url)), len(hook.taken)) == ([], 1)


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_no_redirect_is_followed(scene, hook, status):
    open_incidents(scene)
    with Hook() as elsewhere:
        hook.script = [(status, {"Location": elsewhere.url}, "")]
        assert "redirects are not followed" in deliver(scene, Webhook(hook.url))[0]
    assert elsewhere.requests == []


def test_faults_of_the_network_do_not_show_the_url(scene, hook, monkeypatch):
    open_incidents(scene)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}/{TOKEN}"
        assert "Connection refused" in deliver(scene, Webhook(url))[0]
        unheard.listen()
        monkeypatch.setattr(webhooks, "_TIMEOUT_SECONDS", 0.05)
        assert "did not answer" in deliver(scene, Webhook(url))[0]


def test_a_login_in_the_url_is_sent_as_one(scene, hook):
    open_incidents(scene)
    assert deliver(scene, Webhook(hook.url.replace("//", "//me:p%40ss@"))) == []
    assert hook.requests[0].headers["Authorization"] == "Basic bWU6cEBzcw=="


@pytest.mark.parametrize(("server", "kind"), [(DiscordHook, Discord), (SlackHook, Slack)])
def test_a_burst_of_alerts_keeps_to_the_rate_limit(scene, server, kind):
    open_incidents(scene, "a", "b", "c")
    with server() as hook:
        assert deliver(scene, kind(hook.url)) == []
    assert len(hook.requests) == len(hook.taken) == 3


@pytest.mark.parametrize("filler", ["&", "<", "😀", "x"])
@pytest.mark.parametrize(("server", "kind"), [(DiscordHook, Discord), (SlackHook, Slack)])
def test_hostile_and_long_text_stays_text_and_fits(scene, server, kind, filler):
    open_incidents(scene, HOSTILE)
    incident = replace(scene.incidents[0], message=HOSTILE + filler * 5000)
    with server() as hook:
        assert kind(f"{hook.url}?thread_id=7").send(Alert(incident)).problem is None
    [payload] = hook.taken
    text = payload.get("content") or payload["text"]
    assert "error_rate" in text
    assert not any(armed in text for armed in ("@everyone", "<@123>", "\x1b", "\nALERT\n"))
    if kind is Discord:
        assert (payload["allowed_mentions"], text.count("`")) == ({"parse": []}, 6)
        assert hook.requests[0].path.endswith("?thread_id=7&wait=true")
    else:
        assert "&lt;!channel&gt;" in text
        assert payload["mrkdwn"] is False


def test_a_discord_webhook_that_is_gone_is_not_asked_again(scene):
    open_incidents(scene)
    with DiscordHook() as hook:
        hook.script = [(404, {}, '{"code": 10015}')]
        for _ in range(2):
            assert "the webhook is gone" in deliver(scene, Discord(hook.url))[0]
        assert len(hook.requests) == 1
        assert deliver(scene, Discord(hook.url + "-new")) == []
    assert len(hook.taken) == 1


def test_watchers_on_one_store_do_not_alert_twice(scene, hook):
    for agent in "abc":
        scene.add(6, agent=agent, error="boom")
    together = Barrier(4)
    hook.delay = 0.05

    def watch(_):
        together.wait()
        Inspector(scene.database).inspect(datetime.now(UTC))
        return deliver(scene, Webhook(hook.url))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(watch, range(4))) == [[]] * 4
    assert events_taken(hook) == [("alert", agent) for agent in "abc"]
    assert len(scene.incidents) == 3


def test_the_pass_after_a_watcher_was_killed_in_mid_delivery_delivers(scene, hook, monkeypatch):
    monkeypatch.setattr(leases, "_SECONDS_UNTIL_ABANDONED", 0.1)
    open_incidents(scene, "a", "b")
    hook.script = [(None, {}, "")]
    hook.delay = 0.5
    with Popen([sys.executable, "-m", "heeler", "watch", "--webhook", hook.url]) as watcher:
        while not hook.requests:
            assert watcher.poll() is None
            time.sleep(0.01)
        watcher.kill()
    hook.delay = 0
    assert deliver(scene, Webhook(hook.url)) == []
    assert events_taken(hook) == [("alert", "a"), ("alert", "b")]


def test_a_watcher_that_is_slow_keeps_its_lease_and_the_other_says_so(scene, hook, monkeypatch):
    monkeypatch.setattr(leases, "_SECONDS_BETWEEN_RENEWALS", 0.05)
    monkeypatch.setattr(leases, "_SECONDS_UNTIL_ABANDONED", 1)
    monkeypatch.setattr(outbox, "_LONGEST_WAIT_FOR_LEASE", 1.5)
    open_incidents(scene)
    with Lease(scene.database, Webhook(hook.url).id) as lease:
        assert lease.take(Event())
        [problem] = deliver(scene, Webhook(hook.url))
    assert "1 alert for the webhook kept for a later pass: another watcher is sending" in problem
    assert hook.requests == []


@pytest.mark.parametrize(
    ("server", "kind", "status", "body", "advice"),
    [
        (DiscordHook, Discord, 400, '{"message": "...", "code": 220001}', "add ?thread_id="),
        (DiscordHook, Discord, 400, '{"code": 160005}', "the thread is locked"),
        (DiscordHook, Discord, 404, '{"code": 10003}', "no such thread"),
        (SlackHook, Slack, 400, "user_not_found", "a channel that exists"),
        (SlackHook, Slack, 410, "channel_is_archived", "unarchive"),
    ],
)
def test_a_refusal_about_the_set_up_says_what_to_change(scene, server, kind, status, body, advice):
    open_incidents(scene, "a", "b")
    with server() as hook:
        hook.script = [(status, {}, body)]
        [problem] = deliver(scene, kind(hook.url))
    assert problem.startswith(f"2 alerts for {kind.name} kept")
    assert (advice in problem, len(hook.requests)) == (True, 1)


def test_a_url_that_is_put_right_gets_what_was_kept_though_it_has_recovered(scene):
    open_incidents(scene)
    mended = "?thread_id=7"
    with DiscordHook() as hook, Hook() as unrelated:
        hook.script = [(400, {}, '{"code": 220001}')]
        assert deliver(scene, Discord(hook.url))
        recover(scene)
        assert deliver(scene, Discord(hook.url + mended)) == []
        assert deliver(scene, Webhook(unrelated.url)) == []
    assert [payload["content"].split()[1] for payload in hook.taken] == ["ALERT", "RECOVERED"]
    assert unrelated.taken == []


def test_a_destination_that_refuses_everything_loses_nothing(scene, hook):
    hook.script = [(400, {}, '{"code": 987654}')] * 2
    open_incidents(scene, "a", "b")
    [problem] = deliver(scene, Webhook(hook.url))
    assert "2 alerts for the webhook kept for a later pass: it answered 400" in problem
    assert deliver(scene, Webhook(hook.url)) == []
    assert events_taken(hook) == [("alert", "a"), ("alert", "b")]


def test_a_watcher_without_the_destination_does_not_rob_it_of_an_incident(scene, hook):
    assert deliver(scene, Webhook(hook.url)) == []
    open_incidents(scene)
    recover(scene)
    deliver(scene, Webhook(hook.url))
    assert events_taken(hook) == [("alert", "support"), ("recovered", "support")]
