import subprocess
import sys

import pytest

FIRST_USED_AT_EXIT = """
import atexit, heeler, {module}

class Printing:
    def save(self, traces):
        print(*(trace.name for trace in traces))

@atexit.register
def report():
    with heeler.capture("late", store=Printing()), heeler.span("send", kind="tool"):
        pass
"""


@pytest.mark.parametrize("module", ["sys", "threading", "concurrent.futures.thread"])
def test_the_first_capture_may_be_in_an_exit_handler(module):
    command = [sys.executable, "-c", FIRST_USED_AT_EXIT.format(module=module)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("late\n", "")
