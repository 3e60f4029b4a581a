import os
import random
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from datetime import timedelta

import pytest
from sqlalchemy import event

from heeler import HeelerError
from heeler_monitor import open_store
from heeler_monitor._opening import open_database
from heeler_monitor._store.errors import BusyError
from heeler_monitor._store.queries import Query, list_runs
from heeler_monitor._store.saving import save
from helpers.stored_runs import run


@pytest.fixture
def file(tmp_path):
    return tmp_path / "data" / "traces.db"


def bulky(number):
    return run(str(number), answer=random.Random(number).randbytes(20_000).hex())


def test_the_default_store_is_in_the_data_folder_for_its_owner_alone(tmp_path, monkeypatch):
    monkeypatch.delenv("HEELER_DB")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    with open_store() as store:
        store.save(run("1"))
        modes = {f.name: stat.S_IMODE(f.stat().st_mode) for f in tmp_path.glob("**/heeler/*")}
    assert modes == dict.fromkeys(["traces.db", "traces.db-wal", "traces.db-shm"], 0o600)


def test_the_home_of_an_unknown_user_has_no_store():
    with pytest.raises(HeelerError, match="there is no store at ~no-such-user"):
        open_store("~no-such-user/traces.db", create=False)


def test_reading_makes_no_store(db):
    for _ in range(2):
        with pytest.raises(HeelerError, match="there is no store at"):
            open_store(db, create=False)


def test_a_locked_store_is_busy_and_can_still_be_read(store, database, db):
    store.save(run("1"))
    impatient = open_database(db, create=False, timeout=0.05)
    with database.writing() as connection:
        connection.exec_driver_sql("UPDATE runs SET revision = revision")
        with pytest.raises(BusyError, match="is locked by another program"):
            save(impatient, [run("1", answer="Other")], replace=True)
        assert store.get_trace("1").output == "Done."


def test_a_full_store_keeps_what_it_had(file):
    with open_store(file) as store:
        store.save(run("first"))
        store.close()
        limit = "PRAGMA max_page_count = 100"
        event.listen(store._database.engine, "connect", lambda to, _: to.execute(limit).close())
        with pytest.raises(BusyError, match="is full; free some disk space"):
            store.save(map(bulky, range(50)))
        assert [trace.id for trace in store.list_traces()] == ["first"]


def test_pruning_gives_the_space_back_and_leaves_no_text(file):
    with open_store(file) as store:
        store.save([*map(bulky, range(50)), run("private", ask="my diagnosis")])
    full = file.stat().st_size
    with open_store(file) as store:
        store.prune(timedelta(0))
    assert file.stat().st_size < full / 4
    assert b"my diagnosis" not in file.read_bytes()


@pytest.mark.parametrize("damage", ["one byte", "text", "cut off", "overwritten", "schema"])
def test_a_corrupt_file_is_left_as_it_is(file, damage):
    with open_store(file) as store:
        store.save(map(bulky, range(5)))
    whole = file.read_bytes()
    content = {
        "one byte": b"\n",
        "text": b'{"input": "a trace file"}\n' * 100,
        "cut off": whole[:10_000],
        "overwritten": whole[:200] + b"\xff" * (len(whole) - 200),
        "schema": whole.replace(b"CREATE INDEX", b"CREATE \xe9NDEX"),
    }[damage]
    file.write_bytes(content)
    with pytest.raises(HeelerError, match=r"is corrupt.*left as it is"):
        open_store(file).save(run("new"))
    assert file.read_bytes() == content


@pytest.mark.parametrize("damage", ["time = 'junk'", "input = CAST(x'ff' AS TEXT)"])
def test_a_value_that_cannot_be_decoded_is_called_corrupt(file, damage):
    with open_store(file) as store:
        store.save(run("1"))
        with store._database.writing() as connection:
            connection.exec_driver_sql(f"UPDATE runs SET {damage}")
        with pytest.raises(HeelerError, match="is corrupt"):
            list_runs(store._database, Query())


def test_a_damaged_run_costs_only_itself(store, sql):
    store.save([run("bad"), run("good", minutes_ago=5)])
    sql("UPDATE traces SET body = substr(body, 1, 20) WHERE trace_id = 'bad'")
    sql("UPDATE runs SET pending = 2")
    traces = iter(store.list_traces())
    assert next(traces).id == "good"
    with pytest.raises(HeelerError, match="the stored run bad cannot be read"):
        next(traces)
    assert sql("SELECT status FROM actions WHERE trace_id = 'bad'") == [("incomplete",)]


def test_a_newer_store_is_left_as_it_is(db, sql):
    sql("UPDATE heeler_version SET version_num = '9999'")
    with pytest.raises(HeelerError, match=r"has version 9999.*needs a newer Heeler"):
        open_store(db)
    assert sql("SELECT * FROM heeler_version") == [("9999",)]


def test_another_programs_tables_are_not_taken_over(db, sql):
    sql("DROP TABLE heeler_version")
    with pytest.raises(HeelerError, match="is not a Heeler store"):
        open_store(db)


def test_another_programs_file_is_not_touched(tmp_path):
    with closing(sqlite3.connect(file := tmp_path / "app.db")) as connection:
        connection.execute("CREATE TABLE customers (name)")
    before = file.read_bytes()
    with pytest.raises(HeelerError, match="it has the table 'customers'"):
        open_store(file)
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    ("location", "said"),
    [
        ("postgresql://me:hunter2@127.0.0.1:{port}/runs", r"me:\*\*\*@.*cannot be reached"),
        ("postgres://127.0.0.1:{port}/runs?password=hunter2", "cannot be reached"),
        ("postgresql://me:hunter2@127.0.0.1:port/runs", "URL is not valid"),
        ("postgresql://me:hunter2@127.0.0.1/runs?port=x", "URL is not valid"),
        ("mysql://me:hunter2@127.0.0.1/runs", "mysql"),
        (":memory:", "would be lost"),
        ("", "is empty"),
        (".", "is not a file"),
    ],
)
def test_a_bad_location_is_explained_without_its_password(location, said, port):
    with pytest.raises(HeelerError, match=said) as caught:
        open_store(location.format(port=port))
    assert "hunter2" not in str(caught.value)


FORKING = """
import os, sys
from heeler import AgentTrace
from heeler_monitor import open_store

store = open_store()
store.save(AgentTrace("Hi", "Hello", id="parent"))
ready, go = os.pipe()
if os.fork() == 0:
    store.save(AgentTrace("Hi", "Hello", id="early"))
    os.write(go, b".")
    sys.stdin.read()  # until the parent has closed the store and gone
    store.save(AgentTrace("Hi", "Hello", id="late"))
    os._exit(0)
os.read(ready, 1)
store.save(AgentTrace("Hi", "Hello", id="parent again"))
store.close()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_child_that_outlives_its_parent_loses_nothing(db):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", FORKING], **pipes) as parent:
        assert parent.wait(60) == 0
        parent.stdin.close()
        parent.stdout.read()
    with open_store(db) as store:
        assert {t.id for t in store.list_traces()} == {"parent", "parent again", "early", "late"}
