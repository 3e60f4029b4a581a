"""A PostgreSQL server that is frozen, or behind PgBouncer. These run with HEELER_TEST_PG=1."""

import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE, Popen

import psycopg
import pytest

from heeler_monitor._opening import open_database, open_store
from heeler_monitor._store import postgresql
from heeler_monitor._store.errors import BusyError
from helpers.postgres_server import frozen, running_pgbouncer, stopped
from helpers.serving import serving
from helpers.stored_runs import one_request_per_span, recorded
from helpers.watched_store import Scene

pytestmark = pytest.mark.skipif(not os.environ.get("HEELER_TEST_PG"), reason="needs PostgreSQL")
HEELER = [sys.executable, "-m", "heeler"]


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(postgresql, "_SECONDS_TO_FIRST_PROBE", 0.2)
    monkeypatch.setattr(postgresql, "_MOST_SECONDS_BETWEEN_PROBES", 1)
    monkeypatch.setattr(postgresql, "_MOST_SECONDS_TO_CONNECT", 2)


@pytest.fixture(params=["directly", "behind PgBouncer"])
def url(request, db):
    if request.param == "directly":
        yield db
    else:
        with running_pgbouncer(db, pool_size=2) as pooled:
            yield pooled


def ask(database, statement="SELECT 1"):
    with database.reading() as connection:
        return connection.exec_driver_sql(statement).scalar()


def test_a_server_that_freezes_in_mid_query_is_reported_and_used_again_once_it_thaws(db, url):
    database = open_database(url, create=True)
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(ask, database, "SELECT pg_sleep(3)")
        time.sleep(0.5)
        with frozen(db), pytest.raises(BusyError, match=r"cannot be reached.*stopped answering"):
            asked.result(timeout=30)
    assert ask(database) == 1


def test_a_server_that_is_frozen_before_the_query_is_reported(db, database):
    with frozen(db), pytest.raises(BusyError, match="cannot be reached"):
        ask(database)
    assert ask(database) == 1


def test_one_frozen_session_is_replaced(database):
    pid = ask(database, "SELECT pg_backend_pid()")
    with stopped(pid):
        assert ask(database, "SELECT pg_backend_pid()") != pid


def test_a_long_query_is_not_cut_off(url):
    assert ask(open_database(url, create=True, timeout=0.2), "SELECT 1 FROM pg_sleep(3)") == 1


def test_a_long_migration_is_not_cut_off_though_it_has_the_whole_pool(db):
    with running_pgbouncer(db, pool_size=1) as url:
        database = open_database(url, create=True)
        with database.migrating() as connection:
            assert connection.exec_driver_sql("SELECT 1 FROM pg_sleep(3)").scalar() == 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_watch_ends_when_it_is_told_to_while_the_server_is_frozen(db, store, stop):
    Scene(store).add()
    command = [*HEELER, "watch", "--db", f"{db}?connect_timeout=600", "--every", "0.1s"]
    with Popen(command, stderr=PIPE, text=True) as watcher:
        assert "1 run" in watcher.stderr.readline()
        with frozen(db):
            time.sleep(0.5)
            watcher.send_signal(stop)
            said = watcher.communicate(timeout=60)[1]
    assert (watcher.returncode, "Stopped in the middle of a pass" in said) == (0, True)


def test_watch_and_serve_say_that_the_server_is_frozen_and_carry_on(db, store):
    Scene(store).add()
    url = f"{db}?connect_timeout=2"
    command = [*HEELER, "watch", "--db", url, "--every", "0.1s"]
    with serving(url) as server, Popen(command, stderr=PIPE, text=True) as watcher:
        try:
            assert "1 run" in watcher.stderr.readline()
            with frozen(db):
                assert server.ask("/health").status == 503
                assert any("cannot be reached" in line for line in watcher.stderr)
            assert any("1 run" in line for line in watcher.stderr)
            assert server.ask("/health").status == 200
        finally:
            watcher.kill()


def test_every_command_works_behind_pgbouncer(db, cli, write):
    with running_pgbouncer(db, pool_size=2) as url:
        making = [Popen([*HEELER, "import", "--db", url, chat(write, n)]) for n in "abc"]
        assert [process.wait() for process in making] == [0, 0, 0]
        store = open_store(url)
        for name in "de":
            done = cli("import", "--db", url, chat(write, name))
            assert done.exit_code == 0, done.output
        with serving(url) as server:
            for request in one_request_per_span(recorded("langchain_standard")):
                assert server.ask("/v1/traces", request).status == 200
        assert len(store.list_traces()) == 5 * 20 + 1
        Scene(store).add(6, agent="a", error="boom")
        for _ in range(2):
            done = cli("watch", "--db", url)
            assert (done.exit_code, "error_rate in a" in done.output) == (1, True), done.output
        for command in (["stats"], ["list"], ["prune", "--older-than", "30d"]):
            assert cli(*command, "--db", url).exit_code == 0


def test_each_transaction_has_its_settings_and_leaves_none_in_the_pool(db):
    with running_pgbouncer(db, pool_size=1) as url:
        patient = open_database(url, create=True, timeout=9)
        hasty = open_database(url, create=True, timeout=1)
        assert [ask(one, "SHOW lock_timeout") for one in (patient, hasty)] == ["9s", "1s"]
        with psycopg.connect(url) as stranger:
            assert stranger.execute("SHOW lock_timeout").fetchone() == ("0",)
            assert stranger.execute("SELECT * FROM pg_prepared_statements").fetchall() == []
            locks = stranger.execute("SELECT * FROM pg_locks WHERE locktype = 'advisory'")
            assert locks.fetchall() == []


def chat(write, name):
    """Write twenty runs, which is enough for the driver to think of preparing a statement."""
    for number in range(20):
        asked = {"role": "user", "content": f"{name} {number}"}
        write(f"{name}/{number}.json", [asked, {"role": "assistant", "content": "Yes."}])
    return name
