import pytest

from adapters.pydantic_ai.live.replaying import Tape, ran
from heeler.testing import ScriptedOpenAI


@pytest.fixture
def server():
    with ScriptedOpenAI() as scripted:
        yield scripted


@pytest.fixture
def tape(server, tmp_path):
    ran.clear()
    return Tape(server, tmp_path / "cassette.json")
