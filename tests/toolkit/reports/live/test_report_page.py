"""The HTML report in Chromium."""

import shutil
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

import heeler
from helpers.sample_reports import FAILING, GOOD, OSLO, RUDE, UNKNOWN, gated, hostile, report_of
from helpers.traces import ROOT, trace

MIXED = {"flaky": [GOOD, OSLO, RUDE, UNKNOWN], "sound": [GOOD] * 4}


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "these tests need chromium on the path"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def show(browser, write):
    """Open a report. Any request, alert, script error or breach of its policy fails the test."""
    pages, surprises = [], []

    def open_page(report, **options):
        report.save("report.html", "html")
        url = Path("report.html").resolve().as_uri()
        pages.append(page := browser.new_page(**options))
        page.on("request", lambda request: request.url == url or surprises.append(request.url))
        page.on("dialog", lambda alert: (surprises.append(alert.message), alert.dismiss()))
        page.on("console", lambda message: surprises.append(message.text))
        page.on("pageerror", lambda error: surprises.append(error.message))
        page.goto(url)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert surprises == []


def test_the_grid_has_each_run_and_opens_it(show):
    page = show(report_of(MIXED))
    expect(page.locator(".grid .runs")).to_have_text(["✓✕✕?", "✓✓✓✓"])
    page.get_by_title("Run 2: fail").click()
    expect(page.locator("dialog li", has_text="call 1").locator(".evidence")).to_contain_text(
        "Oslo"
    )
    page.get_by_role("button", name="Close").click()
    page.get_by_title("Run 4: pass").click()
    expect(page.locator("dialog h3")).to_contain_text("sound, run 4")


def test_failures_can_be_read_with_scripts_off(show):
    page = show(report_of(MIXED), java_script_enabled=False)
    expect(page.locator("#c1-2 .evidence")).to_be_visible()
    expect(page.locator("#c1-3")).to_be_hidden()
    page.get_by_title("Run 3: fail").click()
    expect(page.locator("#c1-3 .said").last).to_have_text("No.")
    expect(page.locator("#c1-3")).to_be_in_viewport()


def test_the_keyboard_reaches_any_run_and_comes_back(show):
    page = show(report_of(MIXED))
    page.locator(".grid").get_by_role("link", name="flaky").focus()
    for key in ("Tab", "End", "ArrowLeft", "ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("dialog h3")).to_contain_text("sound, run 3")
    page.keyboard.press("Escape")
    expect(page.get_by_title("Run 3: pass")).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator("summary").first).to_be_focused()


def test_the_filter_narrows_the_grid_and_a_name_leads_to_its_failures(show):
    page = show(report_of({f"case-{n}": [GOOD, OSLO if n % 2 else GOOD] for n in range(20)}))
    page.get_by_role("searchbox").fill("FAIL case-1")
    expect(page.locator(".grid tbody tr:visible")).to_have_count(6)
    page.locator(".grid").get_by_role("link", name="case-19").click()
    expect(page.locator(".case", has_text="case-19").locator(".evidence")).to_be_in_viewport()


def test_the_last_of_many_failures_opens_from_its_pack(show):
    last = trace(*OSLO.tool_calls, answer="Booked the very last, in Malmö.")
    page = show(report_of({"many": [GOOD, OSLO] * 200 + [last]}))
    expect(page.get_by_text(last.output, exact=True)).to_have_count(0)
    page.locator(".grid .cell").last.click()
    expect(page.locator("dialog")).to_contain_text(last.output)


def test_trace_text_stays_text_in_plain_runs_and_packed_ones(show):
    page = show(hostile(runs=152))
    for run in (1, 152):
        page.locator(".grid .cell").nth(run).click()
        expect(page.locator("dialog h3")).to_contain_text(f"run {run + 1}")
        expect(page.locator("dialog .said").last).to_contain_text("<script>alert(1)</script><img")
        expect(page.locator("img, main script, dialog script")).to_have_count(0)
        page.keyboard.press("Escape")


def test_the_policy_stops_a_script_that_got_into_the_page(browser, write):
    report_of(MIXED).save(path := Path("report.html").resolve(), "html")
    planted = "<main><script>document.title = 'ran'</script>"
    path.write_text(path.read_text("utf-8").replace("<main>", planted), "utf-8")
    with browser.new_page() as page:
        page.goto(path.as_uri())
        assert page.title() == "Failed · Heeler report"


@pytest.mark.parametrize(("scheme", "paper"), [("light", 255), ("dark", 20)])
def test_both_schemes_pass_an_accessibility_audit(show, scheme, paper):
    report = gated({"flaky": [GOOD] * 4, "gone": [GOOD]}, MIXED)
    page = show(report, color_scheme=scheme)
    assert page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].startswith(
        f"{paper},"
    )
    audit = Axe().run(page)
    assert audit.violations_count == 0, audit.generate_report()


def test_statuses_differ_without_colour_in_a_dense_grid(show):
    page = show(report_of({"a": [GOOD, OSLO, UNKNOWN] * 20}))
    shapes = page.locator(".legend .cell").evaluate_all(
        "cells => cells.map(getComputedStyle).map(s => s.borderWidth + s.borderRadius)"
    )
    assert len(set(shapes)) == 4


@pytest.mark.parametrize(
    "make",
    [
        lambda: hostile("w" * 250),
        lambda: heeler.run_suite(ROOT / "examples/rag", traces=ROOT / "examples/rag/bad.jsonl"),
        FAILING["over all 12 cases"],
    ],
)
def test_nothing_is_wider_than_a_phone(show, make):
    page = show(make(), viewport={"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
