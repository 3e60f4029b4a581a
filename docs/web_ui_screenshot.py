"""Make docs/web-ui.png: the page of a made-up run that answered from an outdated policy.

Usage: python docs/web_ui_screenshot.py    (needs pillow, playwright, and chromium on the path)
"""

import shutil
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from io import BytesIO
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from heeler._assembly.assemble import assemble
from heeler._json import as_text
from heeler.plugin import Message, Run, Span, ToolRequest, Usage
from heeler_monitor import open_store

QUESTION = "Can I still return the espresso machine from order A-20417?"
ORDER = {"order": "A-20417", "sku": "ESP-220", "customer": "C-8841", "delivered": "2026-02-03"}
CURRENT = {"id": "returns-2026.md", "content": "Appliances can be returned within 60 days."}
OUTDATED = {"id": "returns-2024.md", "content": "Appliances can be returned within 14 days."}


def support_run(id, start, documents, label, answer):
    """``label`` is what the tool that makes a return label gives."""
    spans, now = [], start
    said = [Message("system", "Answer from the returns policy."), Message("user", QUESTION)]

    def step(kind, name, ms, **fields):
        nonlocal now
        times = {"started_at": now, "ended_at": (now := now + timedelta(milliseconds=ms))}
        spans.append(
            Span(id=f"s{len(spans)}", parent_id="top", kind=kind, name=name, **times, **fields)
        )

    def model(reply, ms):
        usage = Usage(input_tokens=420 + 160 * len(said), output_tokens=ms // 25)
        messages = {"input_messages": [*said], "output_messages": [reply]}
        step("llm", "chat", ms, model="gpt-4o", provider="openai", usage=usage, **messages)
        said.append(reply)

    def tool(name, arguments, ms, **outcome):
        call = f"call-{len(said)}"
        model(Message("assistant", tool_calls=[ToolRequest(name, arguments, call)]), 700 + ms)
        step("tool", name, ms, input=arguments, call_id=call, **outcome)
        said.append(Message("tool", as_text(*outcome.values()), tool_call_id=call, name=name))

    tool("find_order", {"order": "A-20417"}, 140, output=ORDER)
    step("retrieval", "policies", 210, attributes={"query": "returns", "documents": documents})
    tool("return_label", {"customer": "C-8841", "sku": "ESP-220"}, 480, **label)
    model(Message("assistant", answer), 1650)
    spans.append(Span(id="top", kind="agent", name="support", started_at=start, ended_at=now))
    return assemble(Run(id=id, name="support", spans=spans))


def runs():
    start = datetime(2026, 3, 9, 9, 41, 7, tzinfo=UTC)
    yield support_run(
        "5f0c2a7be91d4c38",
        start - timedelta(minutes=26),
        [CURRENT],
        {"output": {"label": "RL-7730"}},
        "Yes: the ESP-220 can go back within 60 days. Your return label is RL-7730.",
    )
    yield support_run(
        "b83e41d09a6f47c2",
        start,
        [OUTDATED, CURRENT],
        {"error": "503 from the carrier"},
        "Sorry, the ESP-220 could only be returned within 14 days, and the label failed.",
    )


def main():
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from helpers.serving import serving

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        with open_store(db := f"{folder}/traces.db") as store:
            store.save(runs())
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-lcd-text"]
        )
        with serving(db) as server:
            page = browser.new_page(viewport={"width": 1360, "height": 1062})
            page.goto(f"{server.url}/runs/b83e41d09a6f47c2?token={server.token}")
            picture = Image.open(BytesIO(page.screenshot())).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(Path(__file__).with_name("web-ui.png"))


if __name__ == "__main__":
    main()
