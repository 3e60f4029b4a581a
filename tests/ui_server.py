"""The real ``heeler serve``, for a browser to visit."""

import re
import subprocess
import sys
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener


@contextmanager
def serving(db, *options):
    """Give its address. If it printed a traceback, fail at the end."""
    command = [sys.executable, "-m", "heeler", "serve", "--db", str(db), "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = server.stderr.readline()
            address = re.search(r"http://127\S+", said)
            assert address, said
            build_opener(ProxyHandler({})).open(f"{address[0]}/health", timeout=60).close()
            yield address[0]
        finally:
            server.terminate()
            said = server.communicate()[1]
    assert "Traceback" not in said, said
