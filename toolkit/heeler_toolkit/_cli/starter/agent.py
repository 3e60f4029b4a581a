"""A stand-in that needs no key. Replace its body with a call to your agent, and return the answer.

Heeler captures what LangChain, LlamaIndex, Pydantic AI or OpenAI do inside it.
"""

from heeler import AgentTrace, ToolCall


def reply(message: str) -> AgentTrace:
    order = {"order_id": 1042, "delivered_days_ago": 12}
    policy = "Refunds are accepted within 30 days of delivery."
    calls = [
        ToolCall("get_order", {"order_id": 1042}, order),
        ToolCall("get_refund_policy", {}, policy),
    ]
    return AgentTrace(message, f"Yes. {policy}", calls, total_tokens=680)
