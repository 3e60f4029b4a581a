"""The web UI in Chromium, from the real ``heeler serve``."""

import json
import re
import shutil
from urllib.parse import urlencode

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from heeler._json import make_encodable
from heeler_monitor import open_store
from heeler_monitor._store.tables import storable
from helpers.sample_reports import HOSTILE
from helpers.serving import serving
from helpers.stored_runs import ago, recorded, run
from helpers.ui_runs import CURRENT, add_alert, good_and_stale, hostile_runs, long_run

WIDE = "w" * 250
PAGES = [
    "/",
    "/?status=eror",
    "/runs/stale",
    "/runs/stale?step=reply",
    "/runs/nothing",
    "/agents",
    "/agents/mailer",
    "/sign-in",
]


def pages_with(text):
    name = storable(text)
    steps = ({"id": name, "step": f"{letter}{make_encodable(text)}"} for letter in "trm")
    queries = [("/", {"search": name}), ("/run", {"id": name}), ("/agent", {"name": name})]
    return [f"{path}?{urlencode(query)}" for path, query in queries + [("/run", s) for s in steps]]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with open_store(db := tmp_path_factory.mktemp("ui") / "traces.db") as store:
        store.save([*good_and_stale(), long_run(2000, {1500})])
        store.save(
            run(f"m{n}", "mailer", minutes_ago=60 + 9 * n, total_tokens=n % 9 or None)
            for n in range(70)
        )
        store.save(run("hung", "mailer", minutes_ago=900, status="incomplete"))
        add_alert(store._database, "mailer", "It fails.", trace_id="m1")
        add_alert(store._database, "mailer", "It was slow.", 300, recovered_at=ago(hours=1))
        for text in (HOSTILE, WIDE):
            store.save(hostile_runs(text))
            names = dict.fromkeys(("action", "kind", "case_name", "trace_id"), storable(text))
            add_alert(store._database, storable(text), storable(text), **names)
            add_alert(store._database, "", storable(text), kind="suite", case_name=storable(text))
        store.list_traces(finding="tool_failure")  # so that no findings are still due
    with serving(db) as started:
        yield started


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "these tests need chromium on the path"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def surprises():
    """Any foreign request, alert, script error or breach of the policy fails the test."""
    yield (found := [])
    assert found == []


@pytest.fixture
def show(browser, server, surprises):
    pages = []

    def note(message):
        """Chromium also logs the status of a page that explains a refusal."""
        if not ("status of 40" in message.text and "/static/" not in message.location["url"]):
            surprises.append(message.text)

    def open_page(path, at=server, **options):
        """It is signed in to the usual server, and to no other."""
        pages.append(page := browser.new_page(base_url=at.url, **options))
        page.request.get(server.link, max_redirects=0)
        page.on("request", lambda sent: sent.url.startswith(at.url) or surprises.append(sent.url))
        page.on("dialog", lambda alert: (surprises.append(alert.message), alert.dismiss()))
        page.on("console", note)
        page.on("pageerror", lambda error: surprises.append(error.message))
        page.goto(path)
        return page

    yield open_page
    for page in pages:
        page.close()


def chosen(page):
    return page.locator(".step:visible h3")


def assert_accessible(page):
    audit = Axe().run(page)
    assert audit.violations_count == 0, f"{page.url}\n{audit.generate_report()}"


def assert_stayed_text(page):
    expect(page.locator("main")).to_contain_text("<script>alert(1)</script><img")
    expect(page.locator("img, body script, [onerror], a[href*='//a.invalid']")).to_have_count(0)
    assert not re.search("[\x00\x1b\u202e]", page.locator("body").inner_text() + page.title())


def test_the_policy_is_in_force_and_a_breach_would_be_noticed(show, surprises):
    page = show("/runs/stale")
    with page.expect_console_message():
        page.locator("h1").evaluate("heading => heading.setAttribute('style', 'color: red')")
    assert "Content Security Policy" in surprises.pop()


def test_from_the_list_to_a_cause_and_its_replay(show):
    page = show("/")
    page.get_by_label("Finding").select_option("stale_retrieval_documents")
    page.get_by_role("searchbox").fill("return")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="Can I return").click()
    page.locator("#findings").get_by_role("link", name="document returns-2026.md").click()
    expect(chosen(page)).to_have_text("document returns-2026.md")
    expect(chosen(page)).to_be_in_viewport()
    page.get_by_label("New value").fill(json.dumps([CURRENT]))
    page.get_by_role("button", name="Replay").click()
    expect(page.locator("#outcome")).to_contain_text("cleared stale_retrieval_documents")
    assert_accessible(page)


def test_the_keyboard_follows_values_through_the_graph(show):
    page = show("/runs/stale")
    page.locator(".node.chosen").focus()
    for key, reached in [
        ("ArrowRight", "answer"),
        ("ArrowLeft", "document returns-2024.md"),
        ("ArrowLeft", "retrieval policies"),
        ("ArrowUp", "tool find"),
        ("ArrowRight", "tool stock"),
        ("ArrowDown", "llm reply"),
        ("Home", "input"),
        ("ArrowUp", "input"),
        ("End", "answer"),
    ]:
        page.keyboard.press(key)
        expect(chosen(page)).to_have_text(reached)
        expect(page.locator(".node.chosen")).to_be_focused()
    page.keyboard.press("Home")
    page.keyboard.press("Tab")
    expect(page.get_by_role("region", name="The chosen step")).to_be_focused()


def test_the_pointer_lights_a_steps_flows_and_chooses_it(show):
    page = show("/runs/stale")
    stock = page.locator(".graph").get_by_role("link", name="tool stock").locator(".box")
    stock.hover(position={"x": 4, "y": 12})
    expect(page.locator(".node.linked")).to_have_attribute("aria-label", "tool find")
    expect(chosen(page)).to_have_text("document returns-2024.md")
    stock.click(position={"x": 4, "y": 12})
    expect(page.locator(".step:visible")).to_contain_text("plenty")
    expect(page.locator(".flow.lit")).to_have_count(1)
    page.reload()
    expect(chosen(page)).to_have_text("tool stock")


def test_a_run_can_be_explored_with_scripts_off(show):
    page = show("/runs/stale", java_script_enabled=False)
    expect(chosen(page)).to_have_text("document returns-2024.md")
    page.locator("#timeline").get_by_role("link", name="call 2").click()
    expect(chosen(page)).to_have_text("tool stock")
    expect(chosen(page)).to_be_in_viewport()


def test_a_long_run_stays_light_and_its_links_cross_pages(show):
    page = show("/runs/long")
    assert page.locator("*").count() < 10_000
    page.locator("#timeline").get_by_role("link", name="call 90", exact=True).click()
    expect(chosen(page)).to_have_text("tool read_89")
    expect(page.locator(".node.chosen")).to_be_in_viewport()
    page.locator("#findings").get_by_role("link", name="tool read_1500").first.click()
    expect(chosen(page)).to_have_text("tool read_1500")
    expect(page.locator(".node.chosen")).to_be_in_viewport()


def test_a_chart_leads_to_the_runs_of_a_slot(show):
    page = show("/agents/mailer")
    slot = page.locator(".chart").first.locator(".slot").last
    count = int(re.search(r"(\d+) runs?", slot.text_content())[1])
    slot.click()
    expect(page.locator("tbody .agent")).to_have_text(["mailer"] * count)


def test_a_run_sent_by_otlp_shows_at_once(show):
    page = show("/")
    request = recorded("llamaindex_rag")
    assert page.request.post("/v1/traces", data=request).ok
    page.goto(f"/runs/{request['resourceSpans'][0]['scopeSpans'][0]['spans'][0]['traceId']}")
    expect(page.locator(".figures")).to_contain_text("ok")
    expect(page.locator(".node .is-document").first).to_be_attached()


def test_trace_text_stays_text_on_every_page(show):
    page = show("/")
    for path in ("/", "/agents", *pages_with(HOSTILE)):
        assert page.goto(path).ok
        assert_stayed_text(page)


def test_hostile_names_survive_links_and_forms(show):
    page = show("/agents")
    page.get_by_role("link", name="<script>").click()
    page.get_by_role("link", name="See an example").click()
    expect(page.locator("#comparison table")).to_contain_text("<script>")
    page.get_by_label("New value").fill("</textarea><script>alert(1)</script>")
    page.get_by_label("Allow unsafe").check()
    page.get_by_role("button", name="Replay").click()
    expect(page.locator("#outcome")).to_contain_text("cleared tool_failure")
    expect(page.get_by_label("New value")).to_have_value("</textarea><script>alert(1)</script>")
    assert_stayed_text(page)
    page.goto("/")
    page.get_by_label("Agent").select_option(index=1)
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("tbody .agent")).to_contain_text(["<script>"] * 2)


@pytest.mark.parametrize(("scheme", "paper"), [("light", 255), ("dark", 20)])
def test_every_page_passes_an_accessibility_audit(show, scheme, paper):
    page = show("/", color_scheme=scheme)
    assert page.evaluate("getComputedStyle(document.body).backgroundColor").startswith(
        f"rgb({paper},"
    )
    for path in [*PAGES, *pages_with(HOSTILE)[1:4]]:
        page.goto(path)
        page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
        assert_accessible(page)


@pytest.mark.parametrize("width", [360, 1100])
def test_no_page_is_wider_than_its_window(show, width):
    page = show("/", viewport={"width": width, "height": 700})
    for path in [*PAGES, *pages_with(WIDE)]:
        page.goto(path)
        page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == width, path
        spilling = "cells => cells.filter(cell => cell.scrollWidth > cell.clientWidth + 1).length"
        assert page.locator("td.count").evaluate_all(spilling) == 0, path


def test_signing_in_leads_to_the_page_that_was_asked_for(show, tmp_path):
    with serving(tmp_path / "empty.db", "--token", token := "a-long-enough-test-token") as server:
        page = show("/agents?period=7d", server)
        assert_accessible(page)
        for given in ("wrong", token):
            page.get_by_label("Token").fill(given)
            page.keyboard.press("Enter")
            expect(page.locator("main")).to_contain_text(
                "No agent" if given == token else "not the"
            )
        expect(page.locator(".periods [aria-current]")).to_have_text("7d")
        page.get_by_role("link", name="See how to send one").click()
        expect(page.locator("pre").first).to_contain_text(server.url)
        assert_accessible(page)


def test_two_servers_are_signed_in_to_and_out_of_apart(browser, server, tmp_path):
    with serving(tmp_path / "other.db") as other, browser.new_context() as context:
        page = context.new_page()
        referrers = []
        page.on("request", lambda sent: referrers.append(sent.headers.get("referer", "")))
        heading = page.locator("h1")

        page.goto(server.link)
        assert page.url == f"{server.url}/"
        page.goto(f"{other.url}/?token={server.token}")
        assert page.url == f"{other.url}/"
        expect(heading).to_have_text("Sign in")
        page.goto(other.link)
        expect(heading).to_have_text("No runs yet")

        page.goto(server.url)
        page.get_by_role("link", name="Agents").click()
        page.get_by_role("button", name="Sign out").click()
        expect(heading).to_have_text("Sign in")
        for _ in range(2):
            page.go_back()
            expect(heading).to_have_text("Sign in")
        page.goto(other.url)
        expect(heading).to_have_text("No runs yet")
        assert any(referrers)
        assert not any("token" in referrer for referrer in referrers)
