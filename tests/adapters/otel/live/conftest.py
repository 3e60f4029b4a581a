import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.util._once import Once


@pytest.fixture(autouse=True)
def _no_global_provider(monkeypatch):
    """Reset the global provider for each test, since OpenTelemetry lets it be set only once."""
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", None)
    monkeypatch.setattr(trace, "_TRACER_PROVIDER_SET_ONCE", Once())


@pytest.fixture
def provider():
    trace.set_tracer_provider(TracerProvider(shutdown_on_exit=False))
    return trace.get_tracer_provider()
