"""Beside pytest-asyncio, anyio and xdist."""

import pytest

pytest_plugins = "pytester"

ASYNC_TESTS = """
    import anyio, pytest_asyncio
    opened = []

    @{fixture}(scope="module")
    async def server():
        yield

    @{fixture}
    async def client():
        opened.append(state := [])
        yield state
        state.append("closed")

    @pytest.mark.{mark}
    @pytest.mark.heeler(runs=4, pass_threshold=0.75)
    class TestAgent:
        @pytest.mark.parametrize("fault", [(), ("search", "pay")], ids=["ordinary", "critical"])
        async def test_it(self, server, client, run, heeler_capture, fault):
            assert all(state == ["used", "closed"] for state in opened[:-1])
            client.append("used")
            async with heeler_capture() as captured:
                await anyio.sleep(0)
                agent("think", *(fault if run % 4 == 2 else ["search"]))
            assert_evaluates(captured.trace, [UsedTools(["search"]), AvoidedTools(["pay"])])
"""


def check_verdicts(result, backends=1):
    result.assert_outcomes(passed=backends, failed=backends)
    result.stdout.fnmatch_lines_random(
        [
            "PASSED *ordinary*: 3 of 4 runs passed, 75% needed",
            "FAILED *critical*: 3 of 4 runs passed, 75% needed, but in run 2 the critical check*",
            "E *tool pay(*",
        ]
    )


@pytest.mark.parametrize("mode", ["strict", "auto"])
def test_pytest_asyncio(run_pytest, mode):
    source = ASYNC_TESTS.format(mark="asyncio", fixture="pytest_asyncio.fixture")
    check_verdicts(run_pytest(source, "-p", "asyncio", f"--asyncio-mode={mode}"))


def test_anyio_on_asyncio_and_trio(run_pytest):
    source = ASYNC_TESTS.format(mark="anyio", fixture="pytest.fixture")
    check_verdicts(run_pytest(source, "-p", "anyio"), backends=2)


def test_an_async_test_that_no_plugin_runs_does_not_pass(run_pytest):
    result = run_pytest("@pytest.mark.heeler(runs=2)\nasync def test_it(): pass")
    assert result.parseoutcomes().keys() - {"warnings"} in ({"failed"}, {"skipped"})


def test_xdist(run_pytest, pytester):
    result = run_pytest(
        """
        import os

        @pytest.mark.heeler(runs=4, pass_threshold=0.75)
        @pytest.mark.parametrize("fault", [(), ("search", "pay")], ids=["ordinary", "critical"])
        def test_it(run, heeler_capture, fault):
            assert "PYTEST_XDIST_WORKER" in os.environ
            with heeler_capture() as captured:
                agent("think", *(fault if run % 4 == 2 else ["search"]))
            assert_evaluates(captured.trace, [UsedTools(["search"]), AvoidedTools(["pay"])])
        """,
        *("-p", "xdist", "-n", "2", "--junitxml=junit.xml"),
    )
    check_verdicts(result)
    junit = (pytester.path / "junit.xml").read_text("utf-8")
    assert junit.count('name="heeler_passing_runs" value="3"') == 2


WITH_CASSETTES = """
    import anyio, pathlib, pytest_asyncio

    @heeler.span("refund", kind="tool")
    async def refund(order):
        await anyio.sleep(0)
        pathlib.Path(f"ran-{{order}}").touch()
        return order

    @{fixture}(scope="module")
    async def server():
        yield await refund("shared")

    @{fixture}
    async def client():
        yield await refund("own")
        await refund("closed")

    @pytest.mark.{mark}
    @pytest.mark.heeler_cassette
    @pytest.mark.parametrize("order", [1, 2, 3])
    async def test_it(server, client, heeler_capture, order):
        async with heeler_capture() as captured:
            assert await refund(order) == order
        assert_evaluates(captured.trace, [UsedTools(["refund"]), AvoidedTools(["pay"])])

    @pytest.mark.{mark}
    async def test_unmarked(server):
        await refund("unmarked")
"""


@pytest.mark.parametrize(
    ("mark", "fixture", "options", "backends"),
    [
        ("asyncio", "pytest_asyncio.fixture", [], 1),
        ("anyio", "pytest.fixture", [], 2),
        ("anyio", "pytest.fixture", ["-p", "xdist", "-n", "2", "-k", "test_it and trio"], 0),
    ],
    ids=["asyncio", "anyio", "xdist"],
)
def test_cassettes(run_pytest, pytester, mark, fixture, options, backends):
    source = WITH_CASSETTES.format(mark=mark, fixture=fixture)
    passed = 4 * backends or 3
    run_pytest(source, "-p", mark, *options, "--heeler-mode=record").assert_outcomes(passed=passed)
    assert (pytester.path / "ran-3").exists()
    for path in pytester.path.glob("ran-*"):
        path.unlink()
    run_pytest(source, "-p", mark, *options).assert_outcomes(passed=passed)
    assert {path.name for path in pytester.path.glob("ran-*")} <= {"ran-unmarked"}
    changed = source.replace("refund(order) ==", "refund(-order) ==")
    result = run_pytest(changed, "-p", mark, *options)
    result.assert_outcomes(failed=passed - backends, passed=backends)
    result.stdout.fnmatch_lines(["*record again: pytest 'test_agent.py::test_it*record"])
