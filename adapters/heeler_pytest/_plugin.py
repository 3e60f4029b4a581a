"""The entry point. Every pytest session loads it, so the rest is imported only when it is used."""

from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING

import pytest

from heeler_pytest._importing import KeysForImports

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter

    from heeler import Capture
    from heeler_pytest._reporting import Captures

_CAPTURES: "pytest.StashKey[Captures]" = pytest.StashKey()
_MARKER_FAULT = pytest.StashKey[str]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("heeler").addoption(
        "--heeler-mode",
        choices=("record", "replay", "live-model"),
        help="what the tests marked heeler_cassette do with their cassettes (default: replay)",
    )


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    keys = KeysForImports(early_config)
    early_config.pluginmanager.register(keys, "heeler-keys")
    with keys.for_first_conftests():
        return (yield)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "heeler(runs, pass_threshold=1): run the test several times, and pass if that share of "
        "the runs does and every critical check holds on all",
    )
    config.addinivalue_line(
        "markers",
        "heeler_cassette(path=None, mode='replay', live_tools=(), match=None, ignore=()): replay "
        "the test's model calls and tool results from a file, which --heeler-mode=record writes",
    )


def pytest_collection_finish(session: pytest.Session) -> None:
    plugins = session.config.pluginmanager
    is_used = any(item.get_closest_marker("heeler_cassette") for item in session.items)
    if is_used and not plugins.has_plugin("heeler-cassettes"):
        from heeler_pytest._cassettes import Cassettes

        plugins.register(Cassettes(), "heeler-cassettes")


@pytest.fixture
def heeler_capture(request: pytest.FixtureRequest) -> Iterator[Callable[..., "Capture"]]:
    """``heeler.capture``, named after the test. If the test fails, its report shows the steps."""
    from heeler import watch_assertions
    from heeler_pytest._reporting import Captures

    with watch_assertions() as assertions:
        captures = request.node.stash[_CAPTURES] = Captures(request.node.name, assertions)
        yield captures.new
        del request.node.stash[_CAPTURES]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and (captures := item.stash.get(_CAPTURES, None)):
        captures.show_in(report)
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    if (marker := item.get_closest_marker("heeler")) is None:
        return None
    from heeler_pytest._repeating import read_marker, run_repeatedly

    try:
        plan = read_marker(marker, item)
    except ValueError as error:
        item.stash[_MARKER_FAULT] = f"@pytest.mark.heeler: {error}"
        return None
    if item.config.getoption("setuponly", False):
        return None
    run_repeatedly(item, nextitem, plan)
    return True


@pytest.hookimpl(tryfirst=True)  # ahead of xfail, which would excuse the mistake
def pytest_runtest_setup(item: pytest.Item) -> None:
    if fault := item.stash.get(_MARKER_FAULT, None):
        pytest.fail(fault, pytrace=False)


def pytest_terminal_summary(terminalreporter: "TerminalReporter") -> None:
    # The rate travels on the report, since under xdist the test ran in another process.
    rates = sorted(
        (report.nodeid, f"{outcome.upper()} {report.nodeid}: {report.heeler_rate}")
        for outcome, reports in terminalreporter.stats.items()
        for report in reports
        if hasattr(report, "heeler_rate")
    )
    if rates and terminalreporter.verbosity >= -1:
        terminalreporter.section("heeler: repeated runs")
        for _, line in rates:
            terminalreporter.line(line)
