from functools import partial

import pytest

import heeler
from heeler.testing import ScriptedOpenAI

from .driving import chat
from .replaying import Tape


@pytest.fixture(params=[None, ["langchain"]], ids=["all_hooks", "alone"])
def either_way(request, monkeypatch):
    """The OpenAI SDK's hook sees the same calls, and could hide a fault of this one."""
    monkeypatch.setattr(heeler, "capture", partial(heeler.capture, adapters=request.param))


@pytest.fixture
def model():
    """Make a real ChatOpenAI that gets the given replies."""
    with ScriptedOpenAI() as server:
        yield lambda *replies, **options: chat(server.script(*replies), **options)


@pytest.fixture
def tape(tmp_path):
    return Tape(tmp_path / "cassette.json")
