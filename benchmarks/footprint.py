"""Measure a bare install: how many packages it is, and the CPU that importing it takes.

Usage: python benchmarks/footprint.py
"""

import json
import statistics
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

MOST_PACKAGES = 14
MOST_SECONDS = 0.1
REPEATS = 21
STATEMENTS = (
    "pass",
    "import heeler",
    "from heeler import AgentTrace",
    "from heeler import *",
)


def cpu_seconds(python, statement, folder):
    """Return the CPU time of a fresh interpreter, start-up included, once the statement has run."""
    code = f"{statement}\nimport time\nprint(time.process_time())"
    return float(subprocess.check_output([python, "-c", code], cwd=folder))


def main():
    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder, with_pip=True)
        python = Path(folder, "Scripts" if sys.platform == "win32" else "bin", "python")
        subprocess.check_call([python, "-m", "pip", "install", "-q", Path(__file__).parent.parent])
        listed = json.loads(subprocess.check_output([python, "-m", "pip", "list", "--format=json"]))
        rounds = [[cpu_seconds(python, s, folder) for s in STATEMENTS] for _ in range(REPEATS)]

    packages = sorted({package["name"] for package in listed} - {"pip", "setuptools"})
    print(f"{len(packages)} packages: {', '.join(packages)}")
    medians = dict(zip(STATEMENTS, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    for statement, seconds in medians.items():
        print(f"{statement:32}{seconds:.3f} s  {seconds / medians['pass']:.1f}x an empty script")
    return len(packages) > MOST_PACKAGES or medians["import heeler"] > MOST_SECONDS


if __name__ == "__main__":
    sys.exit(main())
