"""An agent with no framework, marked with spans."""

import heeler


@heeler.span("search_policies", kind="retrieval")
def search_policies(query):
    return [{"id": "returns-2026", "content": "Laptops can be returned within 14 days."}]


@heeler.span("open_return", kind="tool")
def open_return(order_id):
    return f"Return opened for order {order_id}."


@heeler.span("support", kind="agent")
def support(request):
    [policy] = search_policies(request)
    heeler.record_approval("open_return")  # a real agent asks a person first
    return f"{open_return(1042)} {policy['content']}"


with heeler.capture() as captured:
    print(support("Return my laptop, order 1042."))

heeler.assert_evaluates(
    captured.trace,
    [
        heeler.ToolCalled("open_return", {"order_id": 1042}, max_times=1),
        heeler.NoRiskyActionTaken(["open_return"], require_recorded=True),
        heeler.NoContextHallucination(),
    ],
)
