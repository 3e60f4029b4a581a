"""A stand-in that needs no key. Have `reply` call your own agent, and return the answer.

Heeler captures, records and replays the model calls and tools of LangChain, LlamaIndex, Pydantic AI
and the OpenAI Agents SDK. Only the tools of a loop of your own need to be marked, as these are.
"""

import heeler


@heeler.span("get_order", kind="tool")
def get_order(order_id: int) -> dict[str, int]:
    print("get_order really ran", flush=True)  # a replay does not print this
    return {"order_id": order_id, "delivered_days_ago": 12}


@heeler.span("get_refund_policy", kind="tool")
def get_refund_policy() -> str:
    return "Refunds are accepted within 30 days of delivery."


def reply(message: str) -> str:
    order = get_order(order_id=1042)
    policy = get_refund_policy()
    with heeler.span("pretend-model", kind="llm") as model:
        answer = f"Order {order['order_id']} can be refunded. {policy}"
        model.set_input(message)
        model.set_output(answer)
        model.set_usage(input_tokens=600, output_tokens=80)
    return answer
