"""Every test here runs on SQLite, and with HEELER_TEST_PG=1 on PostgreSQL."""

import os
import shutil
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import psycopg
import pytest

from heeler_monitor import open_store
from helpers.ports import reserved_port
from helpers.postgres_server import running_postgres


@pytest.fixture
def port():
    """A port that is this test's alone. Connections are refused until the test listens on it."""
    with reserved_port() as number:
        yield number


@pytest.fixture(scope="session")
def postgres():
    if not os.environ.get("HEELER_TEST_PG"):
        yield None
        return
    with running_postgres() as url:
        yield url


@pytest.fixture
def db(postgres, tmp_path, monkeypatch):
    """Where a store that does not exist yet will be. HEELER_DB names it too."""
    location = str(tmp_path / "store" / "traces.db")
    if postgres:
        name = f"test_{uuid4().hex}"
        with psycopg.connect(f"{postgres}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        location = f"{postgres}/{name}"
    monkeypatch.setenv("HEELER_DB", location)
    return location


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    """An empty SQLite store. Migrating and compiling SQL anew would take most of a test's time."""
    file = tmp_path_factory.mktemp("template") / "traces.db"
    with open_store(file) as opened:
        return SimpleNamespace(file=file, dialect=opened._database.engine.dialect, compiled={})


@pytest.fixture
def existing_db(db, template):
    """The same place, for a test that is not about making a store. A SQLite file is there now."""
    if "://" not in db and not Path(db).exists():
        Path(db).parent.mkdir(exist_ok=True)
        shutil.copy(template.file, db)
    return db


@pytest.fixture
def store(existing_db, template):
    with open_store(existing_db) as opened:
        database = opened._database
        if database.is_sqlite:
            database.engine.dialect = template.dialect  # it is part of the cache's keys
            database.engine.update_execution_options(compiled_cache=template.compiled)
            with database.outside_transactions() as connection:
                connection.exec_driver_sql("PRAGMA synchronous = OFF")
        yield opened


@pytest.fixture
def database(store):
    return store._database


@pytest.fixture
def sql(database):
    """Run a statement, and return its rows."""

    def run(statement):
        with database.writing() as connection:
            result = connection.exec_driver_sql(statement)
            return [tuple(row) for row in result] if result.returns_rows else None

    return run
