"""Cassettes and mocks stand in for the tools of Google's automatic function calling."""

import asyncio
import ssl
from functools import partial

import pytest
from google import genai

import heeler
from helpers.tool_runners import awaited, book, booking, ran, record_and_replay, replays_of

MODEL = "gpt-4o-mini"  # the name that the conformance checks expect
# Making a client would otherwise load every root certificate.
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
FAST = {"client_args": {"verify": TLS}, "async_client_args": {"verify": TLS, "ssl": TLS}}


def client_at(url):
    return genai.Client(api_key="unused", http_options={"base_url": url, **FAST})


def generate(url, tools, prompt, system, **options):
    client = client_at(url)
    config = {"system_instruction": system, "tools": tools, **options}
    return client.models.generate_content(model=MODEL, contents=prompt, config=config).text


def stream_a_chat(url, tools, prompt, system):
    client = client_at(url)
    chat = client.chats.create(model=MODEL, config={"system_instruction": system, "tools": tools})
    list(chat.send_message_stream(prompt))


def generate_async(url, tools, prompt, system, *, streamed):
    async def play():
        client = client_at(url)
        config = {"system_instruction": system, "tools": tools if streamed else [awaited(*tools)]}
        request = {"model": MODEL, "contents": prompt, "config": config}
        if streamed:
            async for _ in await client.aio.models.generate_content_stream(**request):
                pass
        else:
            await client.aio.models.generate_content(**request)
        await client.aio.aclose()

    asyncio.run(play())


TestReplays = replays_of(
    {
        "generate": generate,
        "chat-stream": stream_a_chat,
        "async": partial(generate_async, streamed=False),
        "async-stream": partial(generate_async, streamed=True),
    }
)


def test_a_function_that_the_app_calls_itself_is_stopped(server, tmp_path):
    url = server.script(*booking(2))
    path = tmp_path / "cassette.json"
    app = partial(
        generate, url, [book], "Go.", "Book.", automatic_function_calling={"disable": True}
    )
    with heeler.cassette(path, "record"):
        app()
    with pytest.raises(heeler.HeelerError, match=r"put @heeler\.span"), heeler.cassette(path):
        app()


@pytest.mark.skipif(genai.__version__ < "3", reason="older releases cannot copy a session")
def test_an_mcp_sessions_tools_are_replaced(server, tmp_path):
    mcp = pytest.importorskip("mcp")
    from mcp.server.mcpserver import MCPServer

    shop = MCPServer("shop")
    shop.tool()(book)
    url = server.script(*booking(2))

    async def play():
        client = client_at(url)
        async with mcp.Client(shop) as connection:
            config = genai.types.GenerateContentConfig(tools=[connection.session])
            await client.aio.models.generate_content(model=MODEL, contents="Go.", config=config)
        await client.aio.aclose()

    record_and_replay(server, tmp_path / "cassette.json", lambda: asyncio.run(play()))
    with heeler.mock("book", returns="Full"), heeler.capture() as captured:
        asyncio.run(play())
    assert ("Full" in captured.trace.tool_calls[0].output, ran) == (True, [])
