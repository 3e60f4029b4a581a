"""Measure the reports of large suites: their size, and how quickly the page loads and answers.

Usage: python benchmarks/report_size.py [FOLDER]    (needs playwright, and chromium on the path)
"""

import random
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright
from workload import TOOLS, request_line, spans_of

import heeler as h

SHAPES = [(10, 10), (1, 10_000), (100, 100), (1_000, 10)]
MOST_MEGABYTES, MOST_SLOWDOWN = 12, 30
CHECKS = [h.ToolCallOrder(list(TOOLS)), h.NoToolErrors(), h.UnderTokenLimit(7_000)]
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
OPEN_THE_LAST_RUN = f"""async () => {{
    [...document.querySelectorAll(".grid .cell")].at(-1).click();
    do await {PAINTED}; while (!document.querySelector("dialog[open] article"));
}}"""


def report_of(cases, runs, folder):
    """Three runs in ten fail: they skip a tool, or take too many steps."""
    rng, path = random.Random(0), folder / "runs.jsonl"
    plans = rng.choices([TOOLS, TOOLS[::2], TOOLS[:1] * 2 + TOOLS], [7, 2, 1], k=cases * runs)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(request_line(spans_of(rng, plan)) for plan in plans)
    suite = [h.TestCase(f"refund-{number}", CHECKS) for number in range(cases)]
    report = h.run(h.EvalRun(suite[n % cases], trace) for n, trace in enumerate(h.load(path)))
    path.unlink()
    return report


def in_browser(browser, path):
    """Return the seconds to paint the page; its thread's CPU for that; and to open the last run."""
    with browser.new_page() as page:
        devtools = page.context.new_cdp_session(page)
        devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def cpu():
            metrics = devtools.send("Performance.getMetrics")["metrics"]
            return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

        began = time.perf_counter()
        page.goto(path.as_uri(), timeout=120_000)
        page.evaluate(PAINTED)
        waited, loading = time.perf_counter() - began, cpu()
        page.evaluate(OPEN_THE_LAST_RUN)
        return waited, loading, cpu() - loading


def main(folder):
    loads, sizes = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for cases, runs in SHAPES:
            report, path = report_of(cases, runs, folder), folder / f"{cases}x{runs}.html"
            began = time.process_time()
            report.save(path, "html")
            writing = time.process_time() - began
            report.save(xml := path.with_suffix(".xml"), "junit")
            report.save(markdown := path.with_suffix(".md"), "markdown")
            tries = [in_browser(browser, path) for _ in range(3)]
            waited, loading, opening = map(median, zip(*tries, strict=True))
            loads.append(loading)
            sizes.append(path.stat().st_size / 1e6)
            print(
                f"{cases:,} x {runs:,}: {sizes[-1]:.1f} MB, painted after {waited:.1f} s. CPU:"
                f" write {writing:.1f} s, load {loading:.2f} s ({loading / loads[0]:.1f} times the"
                f" first), open a run {opening:.2f} s. JUnit {xml.stat().st_size / 1e3:,.0f} kB,"
                f" Markdown {markdown.stat().st_size / 1e3:.0f} kB"
            )
    return max(sizes) > MOST_MEGABYTES or max(loads) > MOST_SLOWDOWN * loads[0]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(sys.argv[1] if sys.argv[1:] else scratch).resolve()))
