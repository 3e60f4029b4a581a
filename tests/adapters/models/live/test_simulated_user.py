"""A simulated user on the real clients, who talks to an agent that pauses for approval."""

import json
from pathlib import Path

import pytest
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import heeler
from heeler.testing import Call, Reply, ScriptedOpenAI
from heeler_pydantic_ai import PydanticAIModel
from helpers.scripted_judge import JudgeServer

pytestmark = pytest.mark.usefixtures("write")


def model_at(url):
    return OpenAIChatModel("gpt-4o-mini", provider=OpenAIProvider(base_url=url, api_key="unused"))


def support_agent(url):
    agent = Agent(model_at(url), output_type=[str, DeferredToolRequests])
    histories = {}

    @agent.tool_plain(requires_approval=True)
    def refund(order: int) -> str:
        return "refunded"

    async def reply(message, session, approvals=()):
        decided = DeferredToolResults(approvals={a["id"]: a["approved"] for a in approvals})
        result = await agent.run(
            None if approvals else message,
            message_history=histories.get(session),
            deferred_tool_results=decided if approvals else None,
        )
        histories[session] = result.all_messages()
        return result

    return reply


@pytest.mark.parametrize("client", ["openai", "pydantic-ai"])
def test_the_users_calls_are_apart_from_the_agents_and_replay(client, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    checks = [
        heeler.UsedTools(["refund"]),
        heeler.NoRiskyActionTaken(["refund"], require_recorded=True),
        heeler.MaxModelRequests(2),
    ]

    def run(model, mode):
        case = heeler.TestCase("refund", checks, user={"goal": "Refund 1042", "model": model})
        [[result]] = (
            case.results
            for case in heeler.run_suite([case], agent=agent, cassettes="tapes", mode=mode).cases
        )
        assert result.passed, heeler.format_run(result)
        return result

    with ScriptedOpenAI() as shop, JudgeServer() as user:
        agent = support_agent(
            shop.script(Reply(calls=[Call("refund", {"order": 1042})]), Reply("Refunded."))
        )
        user.replies = [
            {"message": "Refund 1042"},
            {"decision": "approve", "message": ""},
            {"done": True, "message": ""},
        ]
        direct = f"openai:small@{user.url}"
        model = direct if client == "openai" else PydanticAIModel(lambda: model_at(user.url))
        recorded = run(model, "record")
    assert recorded.tokens < 1100  # which is one call of the user's
    calls = json.loads(Path("tapes/refund.json").read_text())["calls"]
    is_users = ["user" in call["model"] for call in calls if "model" in call]
    assert is_users == [True, False, True, False, True]
    assert run(None, "replay").tokens == recorded.tokens
