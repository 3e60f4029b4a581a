import subprocess
import sys

import pytest

import heeler
import heeler_otel
from helpers.traces import ROOT


def test_the_processor_names_the_extra_that_it_needs(monkeypatch):
    monkeypatch.delitem(sys.modules, "heeler_otel._processor", raising=False)
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    with pytest.raises(heeler.HeelerError, match="the `otel` extra"):
        heeler_otel.HeelerSpanProcessor()


def test_reading_json_loads_neither_protobuf_nor_the_sdk():
    path = ROOT / "fixtures/otel/openai_standard.json.gz"
    program = "import sys, heeler; [_] = heeler.load(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program, path], text=True).split()
    assert not [name for name in loaded if name.startswith(("google.protobuf", "opentelemetry"))]
