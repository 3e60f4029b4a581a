"""The marker that gives a test its cassette, and the option that records it."""

import shlex

import pytest

from helpers.doc_blocks import block
from helpers.traces import ROOT

pytest_plugins = "pytester"

RECORD = "--heeler-mode=record"
SHOP = """
import heeler

@heeler.span("refund", kind="tool")
def refund(order, note=""):
    with open("ran.txt", "a") as log:
        print(order, file=log)
    return f"refunded {order}"
"""


@pytest.fixture(autouse=True)
def ran(pytester):
    """Return the orders that were really refunded since this was last asked."""
    pytester.makepyfile(shop=SHOP)
    log = pytester.path / "ran.txt"

    def take():
        orders = log.read_text().split() if log.exists() else []
        log.write_text("")
        return orders

    return take


def cassettes_in(pytester):
    return sorted(path.name for path in pytester.path.glob("cassettes/*/*"))


def test_each_test_has_its_own_file_and_a_replay_runs_no_tool(run_pytest, pytester, ran):
    source = """
        import unittest
        from shop import refund
        pytestmark = pytest.mark.heeler_cassette

        @pytest.mark.parametrize("order", ["a", "A", "a/b", "a:b", "x" * 300, "x" * 301])
        def test_it(order):
            assert refund(order) == f"refunded {order}"

        class TestShop:
            def test_it(self):
                refund(1)

        class TestOlderTask(unittest.IsolatedAsyncioTestCase):
            async def test_it(self):
                refund(2)

        @pytest.mark.heeler_cassette("tapes/own.json")
        def test_with_a_path():
            refund(3)
    """
    run_pytest(source, RECORD).assert_outcomes(passed=9)
    assert len(ran()) == 9
    names = cassettes_in(pytester)
    assert len({name.lower() for name in names}) == 8
    assert {"test_it[a].json", "TestShop.test_it.json"} < set(names)
    assert (pytester.path / "tapes/own.json").exists()
    run_pytest(source).assert_outcomes(passed=9)
    assert ran() == []


def test_nothing_hides_a_miss_and_its_command_records_that_test(run_pytest, pytester, ran):
    source = """
        from contextlib import suppress
        from shop import refund
        pytestmark = pytest.mark.heeler_cassette

        @pytest.mark.parametrize("text", ["it's $5"])
        def test_swallows(text):
            with suppress(Exception):
                refund(ORDER)

        @pytest.mark.xfail
        def test_xfails():
            assert not refund(ORDER)

        def test_skips():
            try:
                refund(ORDER)
            except Exception:
                pytest.skip("the shop is down")

        @pytest.fixture
        def cleans_up():
            yield
            with suppress(Exception):
                refund(ORDER)

        def test_in_teardown(cleans_up):
            pass
    """
    run_pytest(source.replace("ORDER", "1"), RECORD).assert_outcomes(passed=3, xfailed=1)
    ran()
    changed = source.replace("ORDER", "2")
    result = run_pytest(changed)
    result.assert_outcomes(failed=3, passed=1, errors=1)
    result.stdout.fnmatch_lines(["*the call to refund is not in the cassette*", "  - 1", "  + 2"])
    assert ran() == []
    line = next(line for line in result.outlines if "record again" in line and "swallows" in line)
    program, *arguments = shlex.split(line.partition("record again: ")[2])
    assert program == "pytest"
    run_pytest(changed, *arguments).assert_outcomes(passed=1)
    run_pytest(changed).assert_outcomes(failed=2, passed=2, errors=1)


def test_a_bad_cassette_or_marker_stops_the_test_before_its_fixtures(run_pytest, pytester, ran):
    pytester.makefile(".json", damaged="{")
    result = run_pytest(
        """
        from shop import refund

        @pytest.fixture(scope="module", autouse=True)
        def early():
            refund.__wrapped__(1)

        @pytest.mark.xfail
        @pytest.mark.heeler_cassette
        def test_absent(): pass

        @pytest.mark.heeler_cassette("damaged.json")
        def test_damaged(): pass

        @pytest.mark.heeler_cassette(live_tool=["refund"])
        def test_misspelt(): pass

        @pytest.mark.heeler_cassette(mode="recrod")
        def test_mode(): pass

        @pytest.mark.heeler_cassette("a.json", "record")
        def test_positional(): pass

        @pytest.mark.skip
        @pytest.mark.heeler_cassette
        def test_skipped(): pass
        """
    )
    result.assert_outcomes(errors=5, skipped=1)
    result.stdout.fnmatch_lines(
        [
            "*no such cassette; to record it: pytest test_agent.py::test_absent " + RECORD,
            "*damaged.json: the cassette is damaged*",
            "*unknown argument 'live_tool'*",
            "*mode*recrod*",
            "*give one path*",
        ]
    )
    assert ran() == []


def test_the_markers_options_and_a_failed_recording(run_pytest, pytester, ran):
    source = """
        import os
        from shop import refund

        @pytest.mark.heeler_cassette(live_tools=["refund"])
        def test_live():
            refund("live")

        @pytest.mark.heeler_cassette(match={"refund": ["order"]})
        def test_match():
            refund(1, note=os.getpid())

        @pytest.mark.heeler_cassette(ignore=["pid [0-9]+"])
        def test_ignore():
            refund(1, note=f"pid {os.getpid()}")

        @pytest.mark.heeler_cassette(mode="record")
        def test_mode():
            refund("mode")
    """
    run_pytest(source, RECORD).assert_outcomes(passed=4)
    ran()
    run_pytest(source).assert_outcomes(passed=4)
    assert ran() == ["live", "mode"]
    failing = source.replace('refund("mode")', 'assert not refund("other")')
    run_pytest(failing).stdout.fnmatch_lines(["The test failed, so it was not recorded."])
    ran()
    run_pytest(source, "--heeler-mode=replay").assert_outcomes(passed=4)
    assert ran() == ["live"]


def test_recording_replaces_no_pinned_cassette_and_no_other_file(run_pytest, pytester, ran):
    source = """
        from shop import refund

        @pytest.mark.heeler_cassette("kept.json", mode="live-model")
        def test_it():
            refund(1)
    """
    run_pytest(source, RECORD).assert_outcomes(passed=1)
    ran()
    path = pytester.path / "kept.json"
    pinned = path.read_text().replace('"calls"', '"from_trace": true, "calls"')
    for text in (pinned, '{"orders": []}'):
        path.write_text(text)
        run_pytest(source, RECORD).stdout.fnmatch_lines(["*a recording will not replace it"])
        assert (path.read_text(), ran()) == (text, [])


def test_fixtures_and_their_threads_are_replayed_in_any_order(run_pytest, pytester, ran):
    source = """
        import queue, threading
        from shop import refund

        @pytest.fixture(scope="session")
        def server():
            jobs, done = queue.SimpleQueue(), queue.SimpleQueue()
            def serve():
                while True:
                    done.put(refund(jobs.get()))
            threading.Thread(target=serve, daemon=True).start()
            return lambda order: (jobs.put(order), done.get(timeout=5))[1]

        @pytest.fixture(scope="module")
        def shared():
            yield refund("shared")
            refund("/shared")

        @pytest.fixture
        def own():
            with heeler.mock("refund", when={"order": "mocked"}, returns="declined"):
                yield refund("own")
            refund("/own")

        @pytest.mark.heeler_cassette
        @pytest.mark.parametrize("order", [1, 2])
        def test_it(server, shared, own, order):
            assert (shared, own) == ("refunded shared", "refunded own")
            assert refund("mocked") == "declined"
            with heeler.capture() as captured:
                agent_step()
                assert server(order) == f"refunded {order}"
            assert "steps" in captured.trace.gaps  # the capture still has not seen that call

        def agent_step():
            with heeler.span("think"):
                pass

        def test_unmarked():
            refund("unmarked")
    """
    run_pytest(source, RECORD).assert_outcomes(passed=3)
    assert len(ran()) == 9
    assert cassettes_in(pytester) == [
        "fixture-shared.json",
        "fixture-shared.teardown.json",
        "test_it[1].json",
        "test_it[2].json",
    ]
    run_pytest(source).assert_outcomes(passed=3)
    assert ran() == ["unmarked"]
    run_pytest(source, "test_agent.py::test_it[2]").assert_outcomes(passed=1)
    (pytester.path / "cassettes/test_agent/fixture-shared.json").unlink()
    result = run_pytest(source, "-k", "test_it")
    result.assert_outcomes(errors=2)
    result.stdout.fnmatch_lines(
        ["*fixture-shared.json: the call to refund is not in the cassette*"]
    )
    assert ran() == []


def test_replays_of_one_recording_are_one_run(run_pytest, pytester, ran):
    source = """
        from shop import refund
        from stand_ins import Model

        @pytest.mark.heeler(runs=4, pass_threshold=0.5)
        @pytest.mark.heeler_cassette("one.json")
        def test_marked():
            Model("Done").ask("Hello")
            refund(1)

        @pytest.mark.heeler(runs=4)
        def test_own_block():
            with heeler.capture() as captured, heeler.cassette("one.json"):
                refund(1)
            assert_evaluates(captured.trace, [UsedTools(["refund"])])
    """
    pytester.makepyfile(stand_ins=(ROOT / "tests/helpers/stand_ins.py").read_text("utf-8"))
    once = "1 of 1 runs passed, * needed (a cassette is one run)"
    for mode, marked in (("record", once), ("replay", once), ("live-model", "4 of 4 runs*")):
        result = run_pytest(source, f"--heeler-mode={mode}")
        result.stdout.fnmatch_lines([f"PASSED *marked: {marked}", f"PASSED *own_block: {once}"])
    assert ran() == ["1"]


def test_clients_start_with_no_key_and_other_tests_see_none(run_pytest, pytester, monkeypatch, ran):
    pytester.makepyfile(
        client="import os, uuid\nkey = os.environ['OPENAI_API_KEY']\nid = str(uuid.uuid4())",
        conftest="import client",
        test_keyed="""
            import os, pytest

            @pytest.mark.skipif("OPENAI_API_KEY" not in os.environ, reason="no key")
            def test_live(): pass
        """,
    )
    source = """
        import os, client
        from shop import refund
        at_import = os.environ["OPENAI_API_KEY"]

        @pytest.fixture(scope="session")
        def wide():
            return os.environ["OPENAI_API_KEY"]

        @pytest.mark.heeler_cassette
        def test_it(wide):
            refund(client.id)
    """
    monkeypatch.setenv("OPENAI_API_KEY", "real")
    run_pytest(source, RECORD).assert_outcomes(passed=2)
    assert len(ran()) == 1
    monkeypatch.delenv("OPENAI_API_KEY")
    run_pytest(source).assert_outcomes(passed=1, skipped=1)
    assert ran() == []
    (pytester.path / "conftest.py").unlink()
    (pytester.path / "cassettes/test_agent/test_it.json").unlink()
    run_pytest(source).stdout.fnmatch_lines(["*there is no such cassette*"])


def test_a_judge_is_no_part_of_the_cassette(run_pytest):
    result = run_pytest(
        """
        from heeler.plugin import current_stand_in

        class Judge:
            name = "judge"
            identity = None

            def ask(self, prompt, reply_type, *, timeout):
                return reply_type.read({"reason": "Yes.", "passed": current_stand_in() is None})

        @pytest.mark.heeler_cassette
        def test_it():
            assert_evaluates(trace(), [heeler.LLMJudge("It booked.", Judge())])
        """,
        RECORD,
    )
    result.assert_outcomes(passed=1)


def test_the_example_in_the_docs(run_pytest):
    source = block("docs/integrations.md", "heeler_cassette")
    run_pytest(source, RECORD).assert_outcomes(passed=1)
    run_pytest(source).assert_outcomes(passed=1)
