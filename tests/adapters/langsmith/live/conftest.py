import pytest

from helpers.langsmith_stand_in import pointed_at_stand_in


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    with pointed_at_stand_in(monkeypatch) as server:
        yield server
