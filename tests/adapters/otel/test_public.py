import sys

import pytest

import heeler
import heeler_otel


def test_the_processor_names_the_extra_that_it_needs(monkeypatch):
    monkeypatch.delitem(sys.modules, "heeler_otel._processor", raising=False)
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    with pytest.raises(heeler.HeelerError, match="the `otel` extra"):
        heeler_otel.HeelerSpanProcessor()
