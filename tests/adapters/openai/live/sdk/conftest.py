import openai
import pytest

from heeler.testing import ScriptedOpenAI


@pytest.fixture
def server():
    with ScriptedOpenAI() as scripted:
        yield scripted


@pytest.fixture
def client_for(server):
    """Make a client whose model plays the given replies."""
    with openai.DefaultHttpxClient(verify=False) as http:

        def make(*replies, kind=openai.OpenAI, **options):
            options = {"api_key": "unused", "max_retries": 0, "http_client": http} | options
            return kind(base_url=server.script(*replies), **options)

        yield make
