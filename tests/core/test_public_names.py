import ast
import subprocess
import sys
from pathlib import Path

import heeler


def test_type_checkers_see_the_names_that_python_does():
    tree = ast.parse(Path(heeler.__file__).with_suffix(".pyi").read_text())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    declared = {name.asname: node.module for node in imports for name in node.names if name.asname}
    assert declared == {name: getattr(heeler, name).__module__ for name in heeler.__all__}


def test_the_library_loads_no_heavy_package_until_it_is_needed():
    code = "import sys; from heeler import *; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"click", "genai_prices", "rich", "yaml", "heeler_otel"} & set(loaded)


def test_pytest_does_not_collect_test_case():
    assert heeler.TestCase.__test__ is False
