"""Which tools the provider runs, and which a reply asks its caller to run."""

import pytest

from heeler_payloads.tools import (
    all_tools_offered,
    forced_tool,
    hosted_tools,
    tools_asked_in,
    tools_awaited_in,
)

BOOK = {"name": "book"}


@pytest.mark.parametrize(
    ("tool", "names"),
    [
        ({"type": "function", "function": BOOK}, []),
        ({"type": "namespace", "name": "crm", "tools": [{"type": "function", **BOOK}]}, []),
        ({"name": "book", "input_schema": {}}, []),
        ({"type": "bash_20250124", "name": "bash"}, []),
        ({"type": "computer_20250124", "name": "computer"}, []),
        ({"type": "text_editor_20250728", "name": "str_replace_based_edit_tool"}, []),
        ({"type": "local_shell"}, []),
        ({"type": "shell", "environment": {"type": "local"}}, []),
        ({"functionDeclarations": [BOOK]}, []),
        ({"toolSpec": BOOK}, []),
        ({"type": "shell", "environment": {"type": "container_auto"}}, ["shell"]),
        ({"type": "web_search_preview"}, ["web_search"]),
        ({"type": "code_execution_20250825", "name": "code_execution"}, ["code_execution"]),
        ({"type": "mcp", "server_label": "stripe", "allowed_tools": ["refund"]}, ["stripe"]),
        ({"type": "mcp_toolset", "mcp_server_name": "stripe"}, ["stripe"]),
        ({"functionDeclarations": [BOOK], "googleSearch": {}}, ["google_search"]),
        ({"systemTool": {"name": "nova_grounding"}}, ["nova_grounding"]),
        ({"type": "something_new"}, ["something_new"]),
    ],
)
def test_hosted_definitions(tool, names):
    assert hosted_tools({"tools": [tool]}) == names


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"prompt": {"id": "pmpt_1"}}, "pmpt_1"),
        ({"mcp_servers": [{"name": "stripe", "url": "https://example.com"}]}, "stripe"),
        ({"web_search_options": {}}, "web_search"),
        ({"cachedContent": "cachedContents/1"}, "cached_content"),
    ],
)
def test_tools_that_a_request_does_not_list(fields, name):
    assert hosted_tools(fields) == [name]


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"tool_choice": {"type": "function", "function": BOOK}}, "book"),
        ({"tool_choice": {"type": "tool", **BOOK}}, "book"),
        ({"toolConfig": {"toolChoice": {"tool": BOOK}}}, "book"),
        ({"toolConfig": {"toolChoice": {"any": {}}, "tools": [{"toolSpec": BOOK}]}}, "book"),
        ({"toolConfig": {"functionCallingConfig": {"mode": "ANY"}}, "tools": [BOOK]}, "book"),
        ({"tool_choice": "required", "tools": [BOOK]}, "book"),
        ({"tool_choice": "required", "tools": [BOOK, {"name": "pay"}]}, None),
        ({"tool_choice": "auto", "tools": [BOOK]}, None),
    ],
)
def test_the_forced_tool(fields, name):
    assert forced_tool(fields) == name


NESTED = {"content": [{"type": "tool_use", "name": "data"}]}


@pytest.mark.parametrize(
    ("reply", "names"),
    [
        (
            {"choices": [{"message": {}}, {"message": {"tool_calls": [{"function": BOOK}]}}]},
            ["book"],
        ),
        ({"choices": [{"message": {"function_call": BOOK}}]}, ["book"]),
        (
            {"output": [{"type": "function_call", **BOOK}, {"type": "mcp_call", "name": "x"}]},
            ["book"],
        ),
        ({"output": [{"type": "local_shell_call"}, {"type": "web_search_call"}]}, ["local_shell"]),
        ({"output": [{"type": "shell_call", "environment": {"type": "container_reference"}}]}, []),
        ({"content": [{"type": "tool_use", **BOOK, "input": NESTED}]}, ["book"]),
        ({"content": [{"type": "server_tool_use", "name": "web_search"}]}, []),
        ({"candidates": [{}, {"content": {"parts": [{"functionCall": BOOK}]}}]}, ["book"]),
        ({"output": {"message": {"content": [{"toolUse": BOOK}]}}}, ["book"]),
        (
            {
                "output": {
                    "message": {"content": [{"toolUse": {"type": "server_tool_use", **BOOK}}]}
                }
            },
            [],
        ),
        ({"message": {"tool_calls": [{"function": BOOK}]}}, ["book"]),
    ],
)
def test_the_tools_that_the_caller_is_asked_to_run(reply, names):
    assert tools_asked_in(reply) == names


def test_a_remote_agent_has_run_its_own_calls():
    own = {"content": {"parts": [{"functionCall": {"name": "search"}}]}}
    waiting = {"required_action": {"submit_tool_outputs": {"tool_calls": [{"function": BOOK}]}}}
    returned = {
        "returnControl": {"invocationInputs": [{"functionInvocationInput": {"function": "pay"}}]}
    }
    assert tools_awaited_in([own, waiting, returned]) == ["book", "pay"]


def test_a_list_of_tools_that_may_be_partial_is_not_given():
    tools = [{"functionDeclarations": [BOOK]}]
    assert all_tools_offered({"tools": tools}) == ["book"]
    assert all_tools_offered({"tools": [*tools, {"computerUse": {}}]}) == []
    assert all_tools_offered({"tools": [BOOK], "prompt": {"id": "pmpt_1"}}) == []
