import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from heeler_monitor._ui import router


@pytest.fixture
def client(database):
    app = FastAPI()
    app.include_router(router(database))
    with TestClient(app) as opened:
        yield opened
