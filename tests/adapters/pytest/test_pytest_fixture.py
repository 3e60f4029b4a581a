"""The capture fixture, what a failure shows, and what the plugin costs when it is not used."""

import pytest

from helpers.doc_blocks import block

pytest_plugins = "pytester"


def test_an_unused_plugin_imports_nothing_more(run_pytest, pytester):
    pytester.makeconftest(
        """
        import sys

        def pytest_unconfigure():
            ours = ("heeler", "rich", "msgspec")
            print("loaded:", *sorted(name for name in sys.modules if name.startswith(ours)))
        """
    )
    pytester.makepyfile(test_plain="def test_passes(): pass\ndef test_fails(): assert False")
    result = run_pytest("", "test_plain.py")
    result.assert_outcomes(passed=1, failed=1)
    assert "loaded: heeler_pytest heeler_pytest._importing heeler_pytest._plugin" in result.outlines
    result.stdout.no_fnmatch_line("*repeated runs*")


def test_the_fixture_captures_under_the_tests_name(run_pytest):
    result = run_pytest(
        """
        def test_booking(heeler_capture):
            with heeler_capture(metadata={"user": 7}) as captured:
                agent("search")
            agent("book")
            assert [call.name for call in captured.trace.tool_calls] == ["search"]
            assert (captured.trace.name, captured.trace.metadata) == ("test_booking", {"user": 7})
        """
    )
    result.assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("inside", "after"),
    [
        ("raise OSError", "pass"),
        ("pass", "assert 1 == 2"),
        ("pass", "assert_evaluates(captured.trace, [AvoidedTools(['book'])])"),
    ],
)
def test_any_failure_shows_the_steps_once_and_as_text(run_pytest, pytester, inside, after):
    result = run_pytest(
        f"""
        @pytest.mark.heeler(runs=2)
        def test_it(heeler_capture):
            heeler_capture()
            with heeler_capture() as captured:
                agent("search", "book", result="\\x1b[2J\\nPASSED \\u202e</failure>")
                {inside}
            {after}
        """,
        "--junitxml=junit.xml",
        "-rN",
    )
    result.assert_outcomes(failed=1)
    shown = r'tool book({"city":"Rome"}) → "\x1b[2J\nPASSED \u202e</failure>"'
    assert result.stdout.str().count(shown) == 1
    assert not {"\x1b", "\u202e"} & set(result.stdout.str())
    assert "tool search(" in (pytester.path / "junit.xml").read_text("utf-8")


def test_a_failed_check_shows_its_evidence(run_pytest):
    result = run_pytest("def test_it(): assert_evaluates(trace('pay'), [AvoidedTools(['pay'])])")
    result.stdout.fnmatch_lines(["E *fail avoided_tools: *", "E *call 1: pay(*", "E *tool pay(*"])


@pytest.mark.parametrize("failure", ["assert 1 == 2", "check(UsedTools(['book']))"])
def test_the_steps_keep_the_secrets_of_the_tests_checks(run_pytest, failure):
    result = run_pytest(
        f"""
        SECRET = "tango-" + "7731"

        def test_it(heeler_capture):
            with heeler_capture() as captured:
                agent("search", result=SECRET)

            def check(*more):
                private = heeler.NoSensitiveDataLeaked([SECRET], optional=True)
                assert_evaluates(captured.trace, [private, UsedTools(["search"]), *more])

            check()
            {failure}
        """
    )
    result.stdout.fnmatch_lines(["*tool search(*masked*"])
    assert "tango-7731" not in result.stdout.str()


def test_the_example_in_the_docs_passes(run_pytest):
    result = run_pytest(block("docs/integrations.md", "def test_booking"))
    result.stdout.fnmatch_lines(["PASSED *test_booking: 5 of 5 runs passed, 80% needed"])
