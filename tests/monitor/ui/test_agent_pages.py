import re
from datetime import UTC, datetime, timedelta

import pytest

from heeler import AgentTrace
from heeler_monitor._ui.charts import PERIODS
from helpers.stored_runs import ago, run
from helpers.traces import call, failed
from helpers.ui_pages import links, part, text_of
from helpers.ui_runs import add_alert

NOON = datetime(2026, 3, 9, 12, tzinfo=UTC)
PAGE = "/agents/mailer?period=2h&until=2026-03-09T13:59"


def at(minutes, **fields):
    time = NOON + timedelta(minutes=minutes)
    return AgentTrace("Hi.", "Done.", id=f"m{minutes}", name="mailer", started_at=time, **fields)


def chart(page, title):
    return re.search(rf"<h2>{title}</h2>.*?</figure>", page.text, re.DOTALL)[0]


def points(svg):
    """Map the number of each slot that has a point to its height, in percent."""
    found = re.findall(r'cx="([\d.]+)%" cy="([\d.]+)%"', svg)
    return {int(float(x) * 24 / 100): round(100 - float(y)) for x, y in found}


@pytest.fixture
def mailer(client, store):
    store.save(
        [
            at(0, total_tokens=100, total_latency_ms=1000),
            at(1, total_tokens=300, total_latency_ms=3000, error="timed out"),
            at(5, status="incomplete"),
            at(10, total_tokens=0),
            at(15, total_tokens=100),
            at(16),
            at(119),
            at(120, total_tokens=9999),
            at(-1, total_tokens=9999),
        ]
    )
    return client.get(PAGE)


def test_tools_that_fail_in_runs_that_do_not_are_counted(client, store):
    store.save(at(n, tool_calls=[failed("send"), call("log")]) for n in (-1, 0, 1))
    assert "Error rate 0% Tool errors 2" in text_of(client.get(PAGE).text)


def test_zero_is_drawn_and_unknown_is_not(mailer):
    tokens = chart(mailer, "Tokens per run")
    assert points(tokens) == {0: 100, 2: 0, 3: 50}
    assert tokens.count('<rect class="not-known"') == 2
    assert tokens.count('<circle class="partial"') == 1
    assert len(re.findall("<line x1", tokens)) == 1  # none crosses the unknown slot
    assert "no run in this period recorded it" in chart(mailer, "Cost per run")


def test_an_incomplete_run_is_not_taken_for_a_success(mailer):
    assert points(chart(mailer, "Error rate")) == {0: 100, 2: 0, 3: 0, 23: 0}
    assert "Error rate 17% from 6 of 7 runs" in text_of(mailer.text)


@pytest.mark.parametrize(
    ("address", "said", "link"),
    [
        ("/agents", "support 3 0 and 2 incomplete 0 900 ms from 1 of 3 runs", "2 incomplete"),
        ("/agents/support", "Incomplete 2 Median latency 900 ms from 1 of 3 runs", "2"),
    ],
)
def test_an_agent_whose_runs_hang_does_not_look_healthy(client, store, address, said, link):
    store.save(run("done", total_latency_ms=900))
    for id, age in (("hung1", 30), ("hung2", 40), ("old", 3000)):
        store.save(run(id, minutes_ago=age, status="incomplete"))
    page = client.get(address).text
    assert said in text_of(page)
    assert re.findall(r'href="/runs/(\w+)"', client.get(links(page)[link]).text) == [
        "hung1",
        "hung2",
    ]


def test_totals_say_how_many_runs_they_are_of(mailer):
    assert "Tokens 500 from 4 of 7 runs Cost unknown" in text_of(mailer.text)
    assert "12:00 2 50% 2.0 s 3.0 s 200 unknown" in text_of(part(mailer, "slots"))


def test_a_slot_leads_to_its_runs(client, mailer):
    listed = client.get(links(part(mailer, "slots"))["2026-03-09 12:15"])
    assert re.findall(r'href="/runs/(\w+)"', listed.text) == ["m16", "m15"]


@pytest.mark.parametrize("period", PERIODS)
def test_an_agent_that_ran_long_ago_leads_to_its_last_run(client, store, period):
    store.save(run("old", "mailer", minutes_ago=10**6, total_tokens=77))
    page = client.get(f"/agents/mailer?period={period}")
    (back,) = (to for text, to in links(page.text).items() if text.startswith("Go to the last"))
    assert "Tokens 77" in text_of(client.get(back).text)


def test_figures_too_large_to_draw_do_not_break_the_page(client, store):
    store.save([at(n, total_cost_usd=1.7e308, total_latency_ms=1.7e308) for n in (0, 1)])
    assert points(chart(client.get(PAGE), "Error rate")) == {0: 0}


def test_alerts_are_the_agents_own_with_the_open_ones_first(client, store, database):
    store.save([run("a", "mailer"), run("b", "billing")])
    add_alert(database, "mailer", "It was slow.", 5, recovered_at=ago(minutes=1), trace_id="pruned")
    add_alert(database, "mailer", "It fails.", 90, trace_id="a")
    add_alert(database, "billing", "Another's.", recovered_at=ago(minutes=1))
    alerts = part(client.get("/agents/mailer"), "alerts")
    assert re.findall(r"✕ open|recovered|It [\w ]+\.|Another", text_of(alerts)) == [
        "✕ open",
        "It fails.",
        "recovered",
        "It was slow.",
    ]
    assert links(alerts) == {"See an example": "/runs/a"}
    assert "mailer ✕ 1 open alert 1 0" in text_of(client.get("/agents").text)
    assert re.findall(r'href="/agents/(\w+)', client.get("/agents").text) == ["mailer", "billing"]


def test_a_case_that_takes_no_run_is_on_the_list_until_it_is_accepted(client, store, cli, tmp_path):
    store.save(run("a"))
    (suite := tmp_path / "typo.yaml").write_text(
        "{select: {name: suport}, asserts: [{kind: max_tool_calls, max_calls: 0}]}"
    )
    assert cli("watch", "--suite", str(suite)).exit_code == 1
    alerts = text_of(part(client.get("/agents"), "alerts"))
    assert "✕ open #1 Suite case typo" in alerts
    assert 'has checked nothing: no trace matches select: {name: "suport"}' in alerts
    assert client.get("/agent?name=").status_code == 404
    cli("watch", "--accept", "1")
    assert "typo" not in client.get("/agents").text


def test_an_open_alert_is_listed_though_its_agent_has_no_run_left(client, store, database):
    add_alert(database, "mailer", "It is silent.")
    assert "It is silent." in text_of(client.get("/agents").text)
    store.save(run("b", "billing"))
    add_alert(database, "billing", "It fails.")
    assert links(part(client.get("/agents"), "alerts")) == {"mailer": "/agents/mailer"}


def test_only_a_suites_alert_names_a_case(client, database):
    add_alert(database, "mailer", "It hangs.", case_name="unfinished")
    add_alert(database, "mailer", "It is rude.", kind="suite", case_name="polite")
    alerts = text_of(part(client.get("/agents/mailer"), "alerts"))
    assert re.findall(r"case (\w+)", alerts) == ["polite"]


def test_the_list_follows_its_period(client, store):
    store.save([run("a", total_tokens=40), run("b", minutes_ago=3000, error="no")])
    assert "support 1 0 0 unknown unknown 40 unknown" in text_of(client.get("/agents").text)
    assert "support 2 1 0 unknown unknown 40 from 1 of 2" in text_of(
        client.get("/agents?period=7d").text
    )


@pytest.mark.parametrize(
    ("address", "code", "message"),
    [
        ("/agents/nobody", 404, "an agent named 'nobody'"),
        ("/agent?name=%00", 404, "an agent named"),
        ("/agents?period=1y", 400, "period"),
        ("/agents/mailer?until=soon", 400, "is no time"),
        ("/agents/mailer?until=0001-01-01", 400, "end of the calendar"),
    ],
)
def test_a_bad_address_is_explained(client, mailer, address, code, message):
    page = client.get(address)
    assert page.status_code == code
    assert message in text_of(page.text)
