import pytest

from heeler_monitor._watchdog.alerts import outbox
from helpers.watched_store import Scene


@pytest.fixture
def scene(store):
    return Scene(store)


@pytest.fixture(autouse=True)
def _no_real_destinations_or_long_waits(monkeypatch):
    for name in ("DISCORD", "SLACK", "WEBHOOK"):
        monkeypatch.delenv(f"HEELER_{name}_URL", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(outbox, "_BACKOFF_SECONDS", (0.01, 0.01))
