import subprocess
import sys

WITHOUT_THE_FRAMEWORK = """
import sys
sys.modules["llama_index"] = sys.modules["llama_index_instrumentation"] = None
import heeler, heeler_llamaindex._hook
try:
    heeler_llamaindex.HeelerHandler()
except heeler.HeelerError as error:
    print(error)
"""


def test_the_handler_names_its_extra():
    command = [sys.executable, "-c", WITHOUT_THE_FRAMEWORK]
    assert "`llamaindex` extra" in subprocess.check_output(command, text=True)
