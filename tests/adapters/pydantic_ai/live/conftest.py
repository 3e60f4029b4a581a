import pytest

from heeler.testing import ScriptedOpenAI


@pytest.fixture
def server():
    with ScriptedOpenAI() as scripted:
        yield scripted
