import sys
from pathlib import Path

import pytest

from heeler.testing import ScriptedOpenAI

sys.path.insert(0, str(Path(__file__).parent))
pytest.register_assert_rewrite("llamaindex_replays")


@pytest.fixture
def server():
    with ScriptedOpenAI() as scripted:
        yield scripted


@pytest.fixture
def tape(tmp_path, server):
    from llamaindex_replays import Tape

    return Tape(tmp_path / "cassette.json", server)


@pytest.fixture(params=[["llamaindex"], None], ids=["alone", "with_every_hook"])
def adapters(request):
    """The OpenAI hook sees the same calls, and must neither hide a fault nor change a count."""
    return request.param
