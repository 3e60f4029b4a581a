"""Secrets that are known only by the name beside them."""

import json
import re
from dataclasses import make_dataclass

import pytest

import heeler as h
from heeler._schema.stored import to_line
from heeler._secrets.redaction import Redactor

SECRET = "q7Zp0wXv31LmTT"


def redacted(result, answer="Done."):
    return Redactor().redact(h.AgentTrace("Go", answer, [h.ToolCall("read", {}, result)]))


@pytest.mark.parametrize(
    "result",
    [
        {"github_token": SECRET},
        {"botToken": SECRET},
        {"Ocp-Apim-Subscription-Key": SECRET},
        {"api_keys": [SECRET]},
        {"credentials": {"user": "ada", "pass": SECRET}},
        {"headers": [["Authorization", f"Token {SECRET}"]]},
        {"headers": [{"name": "X-Api-Key", "value": SECRET}]},
        {"Authorization": f"Bearer {SECRET}"},
        f"curl -H 'Authorization: Basic {SECRET}' https://example.com",
        f"Cookie: theme=dark; sid={SECRET}",
        f"export JIRA_TOKEN={SECRET}",
        f"https://example.com/a?sig={SECRET}&page=2",
        f"Failed with {{'slack_token': '{SECRET}'}}",
        f"password={SECRET}.",
        f"postgres://app:{SECRET}@db/orders",
    ],
    ids=str,
)
def test_a_labelled_secret_is_masked_there_and_where_it_recurs_alone(result):
    assert SECRET.encode() not in to_line(redacted(result, f"It is {SECRET}"))


@pytest.mark.parametrize(
    "result", ["Got {'password': 'correct horse'}", 'Got {"secret": "horse"}', "DB_PASSWORD=horses"]
)
def test_a_password_needs_no_digit(result):
    assert b"horse" not in to_line(redacted(result))


@pytest.mark.parametrize(
    "result",
    [
        {"time_to_first_token": 0.25, "stop_token": "</s>", "max_tokens": 5},
        {"properties": {"password": {"type": "string", "description": "The user's own"}}},
        {"authorization": {"status": "approved", "amount": 120}},
        {"required": ["password", "username"]},
        "login(password=password, api_key=os.environ)",
        {"next_page_token": SECRET, "NextToken": SECRET, "sort_key": "created_at_2"},
        {"token": "USDC", "cookie": "oatmeal", "authorization": "approved", "credentials": ["MD"]},
        {"password": "must be at least 8 characters", "api_key": "${API_KEY}", "secret": "***"},
        {"order_id": "4111111111111111", "tracking_number": 4242424242424242},
        {"email": "ada@example.com", "phone": "+1 415 555 0132", "at": 1924992000123456},
        f"https://example.com/issues?page_token={SECRET}&key=PROJ-123 SORT_KEY=created_at_2031",
        json.dumps({"password": "", "first_token": "Certainly"}),
    ],
    ids=str,
)
def test_what_only_looks_like_one_is_kept(result):
    assert redacted(result).tool_calls[0].output == result


def test_json_in_a_string_stays_json():
    result = json.dumps({"log": 'sent {"password": "a b c"} and Cookie: sid=abc123', "n": 1})
    assert json.loads(redacted(result).tool_calls[0].output) == {
        "log": 'sent {"password": "[redacted-code-1]"} and Cookie: [redacted-secret-2]',
        "n": 1,
    }


def test_only_the_secret_is_taken_out_of_an_address():
    address = "https://example.com/find?q=two%20words&api_key={}&city=Paris"
    masked = redacted(address.format(SECRET)).tool_calls[0].output
    assert masked == address.format("[redacted-secret-1]")


@pytest.mark.parametrize("others", [0, 50])
def test_a_short_secret_recurs_only_as_a_whole_word(others):
    result = [{"password": "123456"}, *({"api_key": f"{SECRET}{n}"} for n in range(others))]
    masked = redacted(result, "Order A1234567 has%20123456.").output
    assert re.fullmatch(r"Order A1234567 has%20\[redacted-\w+-1\]\.", masked)


def test_a_password_that_is_a_word_renames_nothing():
    run = h.AgentTrace("Go", "Done.", [h.ToolCall("password", {"password": "password"})])
    [masked] = Redactor().redact(run).tool_calls
    assert (masked.name, masked.arguments) == ("password", {"password": "[redacted-secret-1]"})


def test_masking_again_keeps_the_marks_and_reuses_no_number():
    once = redacted({"password": "marmalade"}, "Ask ada@example.com")
    assert Redactor().redact(once) == once
    twice = Redactor([r"\S+@\S+|\d"]).redact(once)
    assert (twice.tool_calls, twice.output) == (once.tool_calls, "Ask [redacted-secret-2]")


def test_a_pattern_that_backtracks_is_an_error_or_hides_the_whole_text(monkeypatch):
    monkeypatch.setattr("heeler._patterns._LIMIT", (0.01, 0))
    slow = r"(\w|\w\w|\s)+$"
    run = h.AgentTrace(None, "Refunds are accepted within thirty days of the delivery of it!")
    with pytest.raises(h.HeelerError, match="--redact-pattern 1 ran out of time"):
        Redactor([slow]).redact(run)
    check = h.NoSensitiveDataLeaked([slow], use_regex=True)
    [result] = h.run([h.EvalRun(h.TestCase("c", [check]), run)]).cases[0].results
    assert (result.status, result.output) == ("error", "[masked]")


def test_json_keeps_its_layout_where_it_can():
    result = '{\n  "status": "ok",\n  "password": "%s"\n}'
    assert redacted(result % SECRET).tool_calls[0].output == result % "[redacted-secret-1]"
    assert redacted('{"cvv": 123}').tool_calls[0].output == '{"cvv":"[redacted-code-1]"}'


def test_whatever_a_trace_holds_is_searched():
    login = make_dataclass("Login", ["password"])(SECRET)
    deep = "[" * 400 + json.dumps({"password": SECRET}) + "]" * 400
    for result in (login, deep):
        assert SECRET.encode() not in to_line(redacted(result, f"It is {SECRET}"))
    metadata = {"password": SECRET}
    metadata["itself"] = metadata
    assert '"[masked]"' in h.format_trace(h.AgentTrace("Go", SECRET, metadata=metadata))
