"""The client's settings in docs/mcp.md."""

import asyncio
import json
import re
import sysconfig

from mcp import Client, StdioServerParameters

from helpers.doc_blocks import block
from helpers.traces import ROOT


def test_the_settings_start_a_server_with_the_tools_on_the_page():
    settings = json.loads(block("docs/mcp.md", "mcpServers"))["mcpServers"]["heeler"]
    server = StdioServerParameters(**settings, env={"PATH": sysconfig.get_path("scripts")})

    async def tools():
        async with Client(server) as client:
            return {tool.name for tool in (await client.list_tools()).tools}

    page = (ROOT / "docs/mcp.md").read_text("utf-8")
    assert asyncio.run(tools()) == set(re.findall(r"(?m)^\| `(\w+)`", page))
