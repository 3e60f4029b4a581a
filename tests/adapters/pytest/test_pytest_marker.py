"""The marker's verdicts."""

from xml.etree import ElementTree

import pytest

pytest_plugins = "pytester"


def test_a_test_has_one_verdict_with_its_rate(run_pytest, pytester):
    result = run_pytest(
        """
        @pytest.mark.heeler(runs=5, pass_threshold=0.8)
        @pytest.mark.parametrize("bad", [[], [5], [1, 4]], ids=["none", "one", "two"])
        def test_it(bad, record_property, counts={}):
            run = counts[len(bad)] = counts.get(len(bad), 0) + 1
            record_property("last_run", run)
            print("output of run", run)
            assert run not in bad
        """,
        "--junitxml=junit.xml",
    )
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(
        [
            "run 1: failed: *assert 1 not in*",
            "runs 2, 3, 5: passed",
            "output of run 1",
            "PASSED *none]: 5 of 5 runs passed, 80% needed",
            "PASSED *one]: 4 of 5 runs passed, 80% needed",
            "FAILED *two]: 3 of 5 runs passed, 80% needed",
        ]
    )
    result.stdout.no_fnmatch_line("output of run 2")
    *_, failed = ElementTree.parse(pytester.path / "junit.xml").iter("testcase")
    assert failed.find("failure").get("message").startswith("3 of 5 runs passed")
    assert [(p.get("name"), p.get("value")) for p in failed.iter("property")] == [
        ("last_run", "5"),
        ("heeler_runs", "5"),
        ("heeler_passing_runs", "3"),
    ]


def test_every_run_must_pass_unless_a_threshold_is_given(run_pytest):
    source = "@pytest.mark.heeler(runs=20)\ndef test_it(run): assert run != 20"
    run_pytest(source).assert_outcomes(failed=1)


@pytest.mark.parametrize(
    ("in_run_2", "said"),
    [
        ("check(trace('search', 'pay'))", "the critical check avoided_tools did not hold"),
        ("caught(trace('search', 'pay'))", "the critical check avoided_tools did not hold"),
        ("caught(trace('pay')); pytest.skip()", "the critical check avoided_tools did not hold"),
        ("caught(trace('pay')); pytest.xfail()", "the critical check avoided_tools did not hold"),
        ("check(unrecorded())", "the critical check avoided_tools did not hold"),
        ("assert 'Paris' in trace('pay').output", "* avoided_tools was never reached"),
        ("assert_evaluates(trace(), [Broken()])", "the check broken broke"),
    ],
)
def test_no_threshold_excuses_a_critical_check(run_pytest, in_run_2, said):
    result = run_pytest(
        f"""
        import contextlib

        class Broken(heeler.Scorer):
            def score(self, trace):
                raise KeyError

        def check(trace):
            assert_evaluates(trace, [UsedTools(["search"]), AvoidedTools(["pay"])])

        def caught(trace):
            with contextlib.suppress(AssertionError):
                check(trace)

        def unrecorded():
            return heeler.AgentTrace("", "", gaps={{"steps": "spans were dropped"}})

        @pytest.mark.heeler(runs=5, pass_threshold=0.2)
        def test_it(run):
            if run == 2:
                {in_run_2}
            else:
                check(trace() if run == 1 else trace("search"))
        """
    )
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines([f"FAILED *: 3 of 5 runs passed, 20% needed, but in run 2 {said}"])


def test_the_threshold_excuses_an_ordinary_check_beside_a_critical_one(run_pytest):
    result = run_pytest(
        """
        @pytest.mark.heeler(runs=4, pass_threshold=0.75)
        def test_it(run):
            used = trace() if run == 1 else trace("search")
            assert_evaluates(used, [UsedTools(["search"]), AvoidedTools(["pay"])])
        """
    )
    result.assert_outcomes(passed=1)


@pytest.mark.parametrize("excuse", ["skip", "xfail"])
def test_an_excused_run_is_no_pass(run_pytest, excuse):
    result = run_pytest(
        f"""
        @pytest.mark.heeler(runs=3, pass_threshold=0.5)
        def test_mostly_excused(run):
            if run != 2:
                pytest.{excuse}("not today")

        @pytest.mark.heeler(runs=3)
        def test_always_excused():
            pytest.{excuse}("not today")
        """
    )
    result.assert_outcomes(failed=1, **{"skipped" if excuse == "skip" else "xfailed": 1})
    result.stdout.fnmatch_lines(["FAILED *test_mostly_excused: 1 of 3 runs passed*"])


def test_skip_and_xfail_markers_apply_to_the_verdict(run_pytest):
    result = run_pytest(
        """
        pytestmark = pytest.mark.heeler(runs=2, pass_threshold=0.5)

        @pytest.mark.skip
        def test_skipped(): assert False

        @pytest.mark.xfail(strict=True)
        def test_expected(): assert False

        @pytest.mark.xfail(strict=True)
        def test_good_enough(run): assert run == 2

        @pytest.mark.xfail(strict=True)
        @pytest.mark.heeler(runs=2)
        def test_not_good_enough(run): assert run == 3
        """
    )
    result.assert_outcomes(skipped=1, xfailed=2, failed=1)
    result.stdout.fnmatch_lines(["*XPASS(strict)*", "FAILED *test_good_enough*"])


def test_a_bad_argument_is_an_error_that_xfail_does_not_excuse(run_pytest):
    mistakes = {
        "": "it needs the number of runs",
        "5": "give its arguments by name",
        "runs=0": "runs must be a whole number, 1 or more, not 0",
        "runs=True": "runs must be * not True",
        "runs=2.5": "runs must be * not 2.5",
        "runs=5, threshold=0.5": "unknown argument 'threshold'",
        "runs=5, pass_threshold=0": "pass_threshold must be above 0 and at most 1, not 0",
        "runs=5, pass_threshold=80": "pass_threshold must be * not 80",
        "runs=5, pass_threshold='0.8'": "pass_threshold must be * not '0.8'",
        "runs=5, pass_threshold=float('nan')": "pass_threshold must be * not nan",
    }
    tests = [
        f"@pytest.mark.xfail\n@pytest.mark.heeler({arguments})\ndef test_{n}(): pass\n"
        for n, arguments in enumerate(mistakes)
    ]
    result = run_pytest("".join(tests))
    result.assert_outcomes(errors=len(mistakes))
    result.stdout.fnmatch_lines([f"@pytest.mark.heeler: {said}*" for said in mistakes.values()])


def test_xfail_does_not_excuse_another_exception_in_a_later_run(run_pytest):
    result = run_pytest("""
        @pytest.mark.heeler(runs=2)
        @pytest.mark.xfail(raises=KeyError)
        def test_booking(run):
            raise KeyError("known") if run == 1 else ValueError("new")
    """)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*ValueError: new"])
