"""Every test here runs on SQLite, and with HEELER_TEST_PG=1 on PostgreSQL."""

import os
from uuid import uuid4

import psycopg
import pytest

from heeler_monitor import open_store
from helpers.postgres_server import running_postgres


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


@pytest.fixture
def store(db):
    with open_store(db) as opened:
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
