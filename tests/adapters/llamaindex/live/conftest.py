import sys
from pathlib import Path

import pytest

from heeler.testing import ScriptedOpenAI

sys.path.insert(0, str(Path(__file__).parent))


@pytest.fixture
def server():
    with ScriptedOpenAI() as scripted:
        yield scripted


@pytest.fixture(params=[["llamaindex"], None], ids=["alone", "with_every_hook"])
def adapters(request):
    """The OpenAI hook sees the same calls, and must neither hide a fault nor change a count."""
    return request.param
