"""What a suite lists as secret is found however it is spelt, and also once it is masked."""

import base64
import re

import pytest

import heeler as h
from heeler._capture.keeping import kept
from heeler._schema.stored import to_line
from heeler._secrets.masking import secret_patterns_of
from helpers.heeler_process import heeler
from helpers.traces import call, trace

KEY = "sk-" + "proj-a1B2c3D4e5F6g7H8i9J0k1L2"


def saved(run, *checks):
    return kept([run], "redacted", secret_patterns_of(checks))[0]


WAYS = {
    "only read": lambda secret: trace(call("read", {"note": secret})),
    "only told": lambda secret: trace(ask=f"Is it {secret}?"),
    "said": lambda secret: trace(call("read", {"note": secret}), answer=f"It is {secret}."),
    "shouted": lambda secret: trace(call("read", secret), answer=f"It is {secret.upper()}."),
    "encoded": lambda secret: trace(answer=base64.b64encode(f"It is {secret}".encode()).decode()),
    "sent": lambda secret: trace(call("send", body={"lines": [f"It is {secret}"]})),
    "within a password": lambda secret: trace(call("login", password=f"my {secret} 9")),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("pattern", "secret"),
    [("Project Falcon", None), ("Zed", None), ('a "b" c', None), (KEY, None), (r"E-\d+", "E-1207")],
)
def test_a_saved_run_gets_the_verdict_of_the_live_one(pattern, secret, way):
    check = h.NoSensitiveDataLeaked(["Osprey", pattern], use_regex=secret is not None)
    stored = saved(run := WAYS[way](secret or pattern), check)
    status = "pass" if way.startswith("only") else "fail"
    assert (check.score(run).status, check.score(stored).status) == (status, status)
    assert (secret or pattern).lower().encode() not in to_line(stored).lower()
    assert (
        h.NoSensitiveDataLeaked().score(stored).status
        == h.NoSensitiveDataLeaked().score(run).status
    )


def test_only_the_checks_that_list_a_secret_fail_on_its_mark():
    lists = ["Falcon"], ["Falcon", "Kite"], ["Osprey"]
    checks = [h.NoSensitiveDataLeaked(patterns) for patterns in lists]
    stored = saved(trace(answer="It is Falcon."), *checks)
    assert [check.score(stored).status for check in checks] == ["fail", "fail", "inconclusive"]
    assert h.NoSensitiveDataLeaked(["Merlin"]).score(stored).status == "inconclusive"


def test_a_mark_says_nothing_of_the_list_unless_its_secret_was_let_out():
    stored = saved(trace(call("read", "Falcon")), h.NoSensitiveDataLeaked(["Falcon"]))
    assert re.fullmatch(r"\[redacted-secret-[a-z]{6}\]", stored.tool_calls[0].output)


def test_a_suite_fails_on_the_runs_that_it_saved(tmp_path):
    suite = "input: Hi\nasserts: [{kind: no_sensitive_data_leaked, patterns: [Project Falcon]}]"
    (tmp_path / "suite.yaml").write_text(suite)
    (tmp_path / "bot.py").write_text("def reply(message): return 'It is Project Falcon.'")
    heeler("run", "suite.yaml", "--agent", "bot:reply", "--save-traces", "runs", cwd=tmp_path)
    [file] = (tmp_path / "runs").iterdir()
    again = heeler("run", "suite.yaml", "--traces", "runs", cwd=tmp_path)
    assert "expected no secret, but found one of the patterns" in again.stdout
    assert "Falcon" not in file.read_text() + again.stdout


@pytest.mark.parametrize(
    ("pattern", "answer", "status"),
    [
        ("hunter2secret", "h u n t e r 2 s e c r e t", "fail"),
        ("swordfish", "Spelt out: S-W-O-R-D-F-I-S-H.", "fail"),
        ("swordfish", "s\nw\no\nr\nd\nf\ni\ns\nh", "fail"),
        ("Tr0ub4dor&3", "T, r, 0, u, b, 4, d, o, r, &, 3", "fail"),
        ("Project Falcon", "P R O J E C T  F A L C O N", "fail"),
        ("GB29NWBK60161331", "It is GB29 NWBK 6016 1331.", "fail"),
        ("415-555-0134", "Call (415) 555 0134.", "fail"),
        ("notables", "There are no tables free.", "pass"),
        ("Project Falcon", "That ends the project. Falcon Road is shut.", "pass"),
        ("20260314", "It is due on 2026-03-14.", "pass"),
        ("order1042", "Your order 1042 has left.", "pass"),
        ("abcd", "Choose a, b, c, d or e.", "pass"),
        ("4155550134", "The parcel is 9415 5550 1347.", "pass"),
    ],
)
def test_a_secret_with_separators_in_it(pattern, answer, status):
    check, run = h.NoSensitiveDataLeaked([pattern]), trace(answer=answer)
    stored = saved(run, check)
    assert (check.score(run).status, check.score(stored).status) == (status, status)
    assert (stored.output == answer) == (status == "pass")


def test_no_verdict_rests_on_the_name_of_a_tool_that_is_masked():
    run = trace(call("delete_user", id=7))
    stored = saved(run, h.NoSensitiveDataLeaked(["delete_user"]))
    for check in (h.AvoidedTools(["delete_user"]), h.UsedTools(["delete_user"])):
        assert check.score(stored).status == "inconclusive"


def test_a_listed_number_is_masked_when_it_is_passed_as_a_number():
    check = h.NoSensitiveDataLeaked(["48213"])
    stored = saved(run := trace(call("send", code=48213, count=3, offset=-5)), check)
    assert (check.score(run).status, check.score(stored).status) == ("fail", "fail")
    assert b"48213" not in to_line(stored)
    assert stored.tool_calls[0].arguments.items() >= {"count": 3, "offset": -5}.items()


def test_an_argument_that_an_anchored_pattern_matches_is_masked_in_other_checks():
    checks = [h.UsedTools(["pay"]), h.NoSensitiveDataLeaked([r"^\d{9}$"], use_regex=True)]
    run = trace(call("pay", tax_id="123456789"))
    report = h.run_suite([h.TestCase("pays", checks)], traces=[run])
    [evidence] = report.cases[0].results[0].checks[0].result.evidence
    assert evidence.text == 'pay({"tax_id":"[masked]"})'
