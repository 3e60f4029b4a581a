import json
import os
import sys
import textwrap
from pathlib import Path
from uuid import uuid4

import pytest
from click.testing import CliRunner
from hypothesis import settings

from heeler._scorers.base import decorated_scorers
from heeler_toolkit._cli.main import main

os.environ.update(
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    LOGFIRE_SEND_TO_LOGFIRE="false",
    PYDANTIC_AI_NO_BANNER="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
)
# Hundreds of tests start Python, and each start would otherwise compile Heeler again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _forget_custom_scorers():
    before = dict(decorated_scorers)
    yield
    decorated_scorers.clear()
    decorated_scorers.update(before)


@pytest.fixture(autouse=True)
def _spare_the_users_store(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HEELER_DB", str(tmp_path_factory.getbasetemp() / f"{uuid4().hex}.db"))


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Work in an empty folder, and write files there: text as it is, anything else as JSON."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write_file(name, content):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, bytes):
            text = textwrap.dedent(content) if isinstance(content, str) else json.dumps(content)
            content = text.encode()
        path.write_bytes(content)
        return path

    return write_file


@pytest.fixture
def cli(write, monkeypatch):
    """Run the command in that folder, and check that it showed no traceback."""
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def invoke(*arguments):
        done = CliRunner().invoke(main, list(map(os.fspath, arguments)), catch_exceptions=False)
        assert "Traceback (most" not in done.output
        return done

    return invoke
