"""A store of each released version opens whole, and the migrations make today's tables."""

import json
import shutil
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import heeler
from heeler_monitor import open_store
from heeler_monitor._store import tables
from heeler_monitor._store.database import engine_for
from heeler_monitor._store.versions import REVISIONS, VERSION_TABLE, migrate
from heeler_monitor._watchdog.incidents import incidents_of
from helpers.surface import PINNED

FORMATS = PINNED / "formats"
STORES = sorted(FORMATS.glob("store-*.db"))


@pytest.fixture(params=STORES, ids=lambda path: path.name)
def released(request, db, tmp_path):
    """Open a copy. For PostgreSQL, its rows go into the tables of that version first."""
    copy = shutil.copy(request.param, tmp_path / "released.db")
    if "://" in db:
        move_rows(f"sqlite:///{copy}", db, request.param.stem.removeprefix("store-"))
    with open_store(db if "://" in db else copy) as store:
        yield store, json.loads(request.param.with_suffix(".json").read_text("utf-8"))


def move_rows(source_url, target_url, revision):
    source = sa.create_engine(source_url)
    target, _ = engine_for(target_url, create=True, timeout=9)
    with source.connect() as reading, target.begin() as writing:
        writing.exec_driver_sql("SET TIME ZONE 'UTC'")
        migrate(writing, revision)
        released_schema = sa.MetaData()
        released_schema.reflect(reading)
        for table in released_schema.sorted_tables:
            rows = reading.execute(table.select()).mappings().all()
            if rows and table.name != VERSION_TABLE:
                writing.execute(table.insert(), rows)
    source.dispose()
    target.dispose()


def test_its_runs_are_whole(released):
    store, held = released
    for trace in heeler.load(FORMATS / "traces-1.jsonl"):
        assert store.get_trace(trace.id) == trace
    found = {t.id: [len(t.spans), len(t.tool_calls), t.total_tokens] for t in store.list_traces()}
    assert found == held["runs"]
    injected = store.list_traces(finding="followed_injection")
    assert [trace.id for trace in injected] == held["injected"]


def test_its_views_and_incidents_are_whole(released):
    store, held = released
    with store._database.reading() as connection:
        for view in ("actions", "tool_calls"):
            columns = ", ".join(held[view][0])
            rows = connection.exec_driver_sql(f"SELECT {columns} FROM {view}").mappings()
            assert sorted(map(plain, rows), key=repr) == sorted(held[view], key=repr)
    assert [[one.agent, one.kind] for one in incidents_of(store._database)] == held["incidents"]


def plain(row):
    """Return a row as JSON has it, from either database."""
    time = row["time"]
    if isinstance(time, str):
        time = datetime.fromisoformat(f"{time}Z")
    values = {key: int(value) if isinstance(value, bool) else value for key, value in row.items()}
    return values | {"time": time.astimezone(UTC).isoformat()}


def test_the_latest_version_has_its_store():
    assert STORES[-1].name == f"store-{REVISIONS[-1]}.db"


def test_the_migrations_make_the_tables_that_the_code_uses(database):
    with database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, tables.metadata) == []
