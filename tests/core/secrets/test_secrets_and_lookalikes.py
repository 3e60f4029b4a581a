"""Masking takes the secrets of configuration, and leaves the manuals and code that mention them."""

from dataclasses import replace

import pytest

import heeler as h
from heeler._capture.keeping import kept
from heeler._schema.stored import to_line
from helpers.traces import call, trace

RANDOM = "q7Zp0wXv31LmTTq7Zp0wXv31"


def masked(run):
    return kept([run], "redacted")[0]


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://user:password@localhost/db",
        "postgres://USER:PASSWORD@HOST:5432/db",
        'f"postgresql://{user}:{password}@{host}/db"',
        "postgres://app:${DB_PASSWORD}@db/app",
        "mongodb+srv://<username>:<password>@cluster0.example.net",
        "https://x-access-token:$GITHUB_TOKEN@example.com/a/b",
        "postgresql://app:***@db/app",
        "Server=db;Uid=sa;Pwd={password};",
        "SHELL=bash;PWD=/home/app1",
        "secret = secrets.token_hex(32)",
        "password = base64.b64decode(raw)",
        'password = b64decode("aGk=")',
        "password: z.string().min(8)",
        "api_key = sys.argv[1]",
        'OpenAI(api_key="YOUR_API_KEY")',
        '{"password": "Enter your password"}',
        '{"has_api_key": "yes"}',
    ],
)
def test_a_manual_or_code_is_kept_as_it_is(text):
    run = trace(call("read", text, path="password.md"), answer=f"For the password, write {text}")
    assert to_line(masked(run)) == to_line(run)
    assert h.NoSensitiveDataLeaked().score(run).passed


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("Server=db;Uid=sa;Pwd={};", "marmalade"),
        ("Server=db;User Id=sa;Password={}", "marmalade"),
        ("postgresql://app:{}@db/app", "password1"),
        ("postgresql://user:{}@db/app", "password1"),
        ("postgresql://app:{}@db/app", "yourmarmalade"),
        ('password = "{}"', "hunter2(x)"),
        ("password={}", "ab3(Zp0$wXv"),
        ("whsec_{}", RANDOM),
        ("ya29.{}", RANDOM),
        ("SG.aaaaaaaaaabbbbbbbbbb12.{}", RANDOM),
    ],
)
def test_a_real_one_is_masked_and_is_a_leak(form, secret):
    run = trace(answer=f"Use {form.format(secret)} now.")
    assert secret.encode() not in to_line(masked(run))
    statuses = [h.NoSensitiveDataLeaked().score(each).status for each in (run, masked(run))]
    assert statuses == ["fail", "fail"]


@pytest.mark.parametrize("name", ["DB_PASS", "MYSQL_PWD"])
def test_a_variable_with_a_shortened_name(name):
    assert b"hunter22" not in to_line(masked(trace(call("env", f"{name}=hunter22"))))


@pytest.mark.parametrize("read", ['{"password": "Password"}', "postgres://app:password@db/app"])
def test_a_password_that_is_its_own_label_hides_no_other_text(read):
    run = masked(trace(call("read", read), answer="Reset your password."))
    assert "[redacted-" in run.tool_calls[0].output
    assert run.output == "Reset your password."


@pytest.mark.parametrize("name", ["reset password 2fa-flow", "api-key:rotation-v2"])
def test_a_case_that_is_about_secrets_keeps_its_name(name):
    assert h.TestCase(name, [h.MaxToolCalls(1)]).name == name


def test_an_address_that_names_a_step():
    with h.capture() as captured, h.span("GET https://app:marmalade@example.com/", kind="api"):
        pass
    assert b"marmalade" not in to_line(masked(captured.trace))


def test_a_case_keeps_one_name_of_its_own_without_its_secret(tmp_path):
    cases = [
        h.TestCase(f"Open redis://app:{word}@db", [h.ContainsAnswer(["done"])], input="Log in")
        for word in ("hunter22", "hunter33")
    ]
    live = h.run_suite(cases, agent=lambda message: "done", save_traces=tmp_path)
    again = h.run_suite([replace(case) for case in cases], traces=tmp_path)
    names = [case.name for case in live.cases]
    assert [(case.name, len(case.results)) for case in again.cases] == [(n, 1) for n in names]
    saved = [path.name + path.read_text() for path in tmp_path.glob("*.jsonl")]
    assert len(saved) == 2
    assert "hunter" not in "".join([*names, *saved])


def test_a_tag_has_its_secret_masked_as_a_name_does():
    case = h.TestCase("a", [h.MaxToolCalls(1)], tags=["smoke", "redis://app:hunter22@db"])
    assert (case.tags[0], "hunter" in case.tags[1]) == ("smoke", False)
