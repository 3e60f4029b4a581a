import pytest
from fastapi.testclient import TestClient

from heeler_monitor._opening import open_database
from heeler_monitor._server.app import create_app


@pytest.fixture
def client_of(db):
    """The application in this process. It indexes only when it is asked for a list."""
    database = open_database(db, create=True, patience=0.2)
    yield lambda **options: TestClient(create_app(database, **options), "http://localhost:8787")
    database.close()


@pytest.fixture
def client(client_of):
    return client_of()
