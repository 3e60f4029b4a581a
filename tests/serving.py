"""`heeler serve` as a process of its own, on a free port of loopback."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager
from http.client import HTTPConnection
from typing import NamedTuple


class Answer(NamedTuple):
    status: int
    body: bytes
    headers: dict

    def json(self):
        return json.loads(self.body)


class Server(NamedTuple):
    process: subprocess.Popen
    port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def ask(self, path, body=None, **headers):
        """A header's name has _ for -. A body that is not bytes goes as JSON."""
        if body is not None:
            headers.setdefault("Content_Type", "application/json")
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request("GET" if body is None else "POST", path, body, named)
            response = connection.getresponse()
            lowered = {name.lower(): value for name, value in response.getheaders()}
            return Answer(response.status, response.read(), lowered)
        finally:
            connection.close()


@contextmanager
def serving(db, *options):
    command = [sys.executable, "-m", "heeler", "serve", "--db", str(db), "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            first = process.stderr.readline()
            port = re.search(r" at http://.*:(\d+)$", first)
            assert port, first + process.stderr.read()
            yield Server(process, int(port[1]))
        finally:
            process.kill()
        assert "Traceback" not in (said := process.stderr.read()), said
