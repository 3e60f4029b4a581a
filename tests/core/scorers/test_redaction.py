"""Secrets that are known only by the name beside them."""

import json

import pytest

import heeler as h
from heeler._schema.stored import to_line
from heeler._scorers.secrets.redaction import Redactor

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
        json.dumps({"password": "", "first_token": "Certainly"}),
    ],
    ids=str,
)
def test_what_only_looks_like_one_is_kept(result):
    assert redacted(result).tool_calls[0].output == result


def test_json_in_a_string_stays_json():
    result = json.dumps({"log": 'sent {"password": "a b c"} and Cookie: sid=abc123', "n": 1})
    assert json.loads(redacted(result).tool_calls[0].output) == {
        "log": 'sent {"password": "[redacted-1]"} and Cookie: [redacted-2]',
        "n": 1,
    }
