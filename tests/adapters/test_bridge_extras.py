"""The bridges import without their frameworks, and name the extra when they are used."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("package", "name", "framework", "extra"),
    [
        ("heeler_inspect", "trace_to_sample", "inspect_ai", "inspect"),
        ("heeler_pydantic_ai", "HeelerEvaluator", "pydantic_evals", "pydantic-evals"),
    ],
)
def test_a_missing_extra_is_named(package, name, framework, extra):
    script = f"""
import sys
sys.modules["{framework}"] = None
import heeler, {package}
try:
    {package}.{name}
except heeler.HeelerError as error:
    print(error)
"""
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert f"the `{extra}` extra" in said
