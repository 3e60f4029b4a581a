"""What does and does not count when two requests are compared."""

import copy

import pytest

from heeler_payloads.evening_out import evened_out


def chat(calls, results):
    asked = [{"id": i, "function": {"name": n, "arguments": '{"id": 7}'}} for i, n in calls]
    answers = [{"role": "tool", "tool_call_id": i, "content": text} for i, _, text in results]
    return {"messages": [{"role": "assistant", "tool_calls": asked}, *answers]}


def responses(calls, results):
    asked = [{"type": "function_call", "id": f"fc_{i}", "call_id": i, "name": n} for i, n in calls]
    answers = [{"type": "function_call_output", "call_id": i, "output": t} for i, _, t in results]
    return {"input": asked + answers}


def anthropic(calls, results):
    asked = [{"type": "tool_use", "id": i, "name": n, "input": {"id": 7}} for i, n in calls]
    answers = [{"type": "tool_result", "tool_use_id": i, "content": t} for i, _, t in results]
    answers[-1]["cache_control"] = {"type": "ephemeral"}
    return {
        "messages": [{"role": "assistant", "content": asked}, {"role": "user", "content": answers}]
    }


def bedrock(calls, results):
    asked = [{"toolUse": {"toolUseId": i, "name": n, "input": {"id": 7}}} for i, n in calls]
    answers = [{"toolResult": {"toolUseId": i, "content": [{"text": t}]}} for i, _, t in results]
    return {
        "messages": [{"role": "assistant", "content": asked}, {"role": "user", "content": answers}]
    }


def gemini(calls, results):
    asked = [{"functionCall": {"id": i, "name": n, "args": {"id": 7}}} for i, n in calls]
    answers = [{"id": i, "name": n, "response": {"result": t}} for i, n, t in results]
    contents = [{"role": "user", "parts": [{"functionResponse": each}]} for each in answers]
    return {"contents": [{"role": "model", "parts": asked}, *contents]}


def gemini_without_ids(calls, results):
    asked = [{"functionCall": {"name": n}} for _, n in calls]
    answers = [{"functionResponse": {"name": n, "response": {"result": t}}} for _, n, t in results]
    return {"contents": [{"role": "model", "parts": asked}, {"role": "user", "parts": answers}]}


def ollama(calls, results):
    asked = [{"function": {"name": n, "arguments": {"id": 7}}} for _, n in calls]
    answers = [{"role": "tool", "tool_name": n, "content": t} for _, n, t in results]
    return {"messages": [{"role": "assistant", "tool_calls": asked}, *answers]}


each_protocol = pytest.mark.parametrize(
    "write", [chat, responses, anthropic, bedrock, gemini, gemini_without_ids, ollama]
)
CALLS = [("a", "weather"), ("b", "time")]
RESULTS = [("a", "weather", "Sunny"), ("b", "time", "Noon")]


@each_protocol
def test_ids_and_the_order_of_results_do_not_count(write):
    calls = [("z", "weather"), ("y", "time")]
    results = [("y", "time", "Noon"), ("z", "weather", "Sunny")]
    assert evened_out(write(calls, results)) == evened_out(write(CALLS, RESULTS))


@each_protocol
@pytest.mark.parametrize("step", [1, -1])
def test_swapped_results_count(write, step):
    swapped = [("a", "weather", "Noon"), ("b", "time", "Sunny")][::step]
    assert evened_out(write(CALLS, swapped)) != evened_out(write(CALLS, RESULTS))


@each_protocol
def test_the_request_itself_is_not_changed(write):
    request = write(CALLS, RESULTS[::-1])
    before = copy.deepcopy(request)
    evened_out(request)
    assert request == before


def test_results_whose_calls_the_provider_keeps_are_told_apart_by_their_ids():
    in_order = evened_out(responses([], RESULTS))
    assert evened_out(responses([], RESULTS[::-1])) == in_order
    assert evened_out(responses([], [("b", "", "Sunny"), ("a", "", "Noon")])) != in_order


def test_an_id_in_arguments_or_in_a_result_is_data():
    data = {"id": "a", "call_id": "a", "role": "admin", "content": [{"tool_use_id": "a"}]}
    call = {"type": "tool_use", "id": "a", "name": "find", "input": data}
    result = {"type": "tool_result", "tool_use_id": "a", "content": [data]}
    messages = [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    asked, answered = evened_out({"messages": messages})["messages"]
    assert asked["content"] == [call | {"id": "call 1"}]
    assert answered["content"] == [result | {"tool_use_id": "call 1"}]


def test_an_id_that_a_server_uses_again_is_a_new_call():
    turn = chat([("call_0", "time")], [("call_0", "time", "Noon")])["messages"]
    evened = evened_out({"messages": turn + turn})["messages"]
    assert [message.get("tool_call_id") for message in evened] == [None, "call 1", None, "call 2"]


def test_bookkeeping_is_left_out_and_settings_are_kept():
    kept = {"model": "m", "temperature": 0.2, "previous_response_id": "resp_1", "input": "Hi"}
    assert evened_out(kept | {"user": "u", "metadata": {"run": 1}, "prompt_cache_key": "k"}) == kept


def test_the_credentials_for_a_hosted_mcp_server_are_left_out():
    server = {"type": "mcp", "server_label": "crm"}
    credentials = {"authorization": "abc", "headers": {"X-Crm": "def"}}
    assert evened_out({"tools": [server | credentials]}) == {"tools": [server]}


def test_a_prompt_that_goes_on_from_an_earlier_one_is_evened_out_as_a_whole():
    def conversation(prefix):
        first, second, third = (f"{prefix}{number}" for number in range(3))
        one = chat([(first, "f"), (second, "g")], [(second, "g", "2"), (first, "f", "1")])
        return one["messages"] + chat([(third, "f")], [(third, "f", "3")])["messages"]

    at_once = evened_out({"messages": conversation("x")})
    for length in range(5):
        evened_out({"messages": conversation("y")[:length]})
    assert evened_out({"messages": conversation("y")}) == at_once
