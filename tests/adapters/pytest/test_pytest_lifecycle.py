"""Setting up, tearing down and stopping a repeated test."""

import pytest

pytest_plugins = "pytester"


def test_each_run_has_fresh_fixtures_and_wider_ones_are_kept(run_pytest):
    result = run_pytest(
        """
        import logging, os, unittest
        log = []

        @pytest.fixture(scope="class")
        def wide():
            log.append("wide")
            yield
            log.append("/wide")

        @pytest.fixture
        def narrow():
            log.append("narrow")
            yield []
            log.append("/narrow")

        @pytest.mark.heeler(runs=2)
        class TestIt:
            @pytest.fixture(autouse=True)
            def prepare(self):
                self.prepared = True

            def test_it(self, wide, narrow, tmp_path, caplog, monkeypatch):
                assert vars(self) == {"prepared": True}
                assert not (narrow or caplog.records or list(tmp_path.iterdir()))
                assert "USED" not in os.environ
                self.used = True
                narrow.append(1)
                logging.warning("used")
                (tmp_path / "used").touch()
                monkeypatch.setenv("USED", "1")

        class TestUnit(unittest.TestCase):
            @pytest.mark.heeler(runs=3)
            def test_fresh(self):
                assert not hasattr(self, "used")
                self.used = True

            @pytest.mark.heeler(runs=3)
            def test_fails_once(self):
                self.assertNotEqual(next(_runs), 2)

        def test_the_order():
            assert log == ["wide", "narrow", "/narrow", "narrow", "/narrow", "/wide"]
        """
    )
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(["FAILED *test_fails_once: 2 of 3 runs passed*"])


@pytest.mark.parametrize(("phase", "passed"), [("setup", 1), ("teardown", 2)])
def test_a_fixture_that_breaks_once_is_an_error(run_pytest, phase, passed):
    result = run_pytest(
        f"""
        @pytest.fixture
        def database(run):
            assert (run, "setup") != (2, "{phase}")
            yield
            assert (run, "teardown") != (2, "{phase}")

        class TestIt:
            @pytest.mark.heeler(runs=5, pass_threshold=0.2)
            def test_it(self, database): pass

        def test_next(): pass
        """
    )
    result.assert_outcomes(errors=1, passed=passed)
    result.stdout.fnmatch_lines([f"*ERROR at {phase} of TestIt.test_it*"])


def test_exitfirst_waits_for_the_verdict(run_pytest):
    result = run_pytest(
        """
        pytestmark = pytest.mark.heeler(runs=2, pass_threshold=0.5)
        def test_flaky(run): assert run != 1
        def test_broken(): assert False
        def test_never_run(): pass
        """,
        "-x",
    )
    result.assert_outcomes(passed=1, failed=1)


def test_ctrl_c_is_not_a_run_that_the_threshold_excuses(run_pytest):
    result = run_pytest(
        """
        @pytest.mark.heeler(runs=3, pass_threshold=0.3)
        def test_it(run):
            if run == 2:
                raise KeyboardInterrupt
        """
    )
    assert result.ret == pytest.ExitCode.INTERRUPTED


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="subtests came with pytest 9")
def test_a_failed_subtest_fails_the_session(run_pytest):
    result = run_pytest(
        """
        @pytest.mark.heeler(runs=3, pass_threshold=0.5)
        def test_it(run, subtests):
            with subtests.test():
                assert run != 2
        """
    )
    assert result.ret == pytest.ExitCode.TESTS_FAILED
