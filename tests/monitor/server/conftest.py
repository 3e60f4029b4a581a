import pytest
from fastapi.testclient import TestClient

from heeler_monitor._opening import open_database
from heeler_monitor._server.app import create_app
from heeler_monitor._tokens import Token


@pytest.fixture
def client_of(existing_db):
    """The application in this process. It indexes only when it is asked for a list."""
    database = open_database(existing_db, create=True, timeout=0.2)

    def new_client(token=None, **options):
        """If the server is given no token, the client has the one that it makes."""
        in_use = Token(token, is_given=True) if token else Token()
        headers = {} if token else {"Authorization": f"Bearer {in_use.secret}"}
        app = create_app(database, token=in_use, **options)
        return TestClient(app, "http://localhost:8787", headers=headers)

    yield new_client
    database.close()


@pytest.fixture
def client(client_of):
    return client_of()
