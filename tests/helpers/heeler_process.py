"""The command as a real process, for tests of its streams, signals and children."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

HEELER = [sys.executable, "-m", "heeler"]
SUITE = "id: c\ninput: Hello\nasserts: [{kind: contains_answer, required: [Done]}]\n"


def heeler(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    return subprocess.run([*HEELER, *arguments], timeout=60, check=False, **options)


@contextmanager
def started(*arguments, command=HEELER, **options):
    """Start it in a process group of its own, of which nothing outlives the test."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [*command, *arguments], start_new_session=True, **pipes, **options
    ) as run:
        try:
            yield run
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(run.pid, signal.SIGKILL)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
