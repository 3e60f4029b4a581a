"""`heeler serve` as a process of its own, on a free port of loopback."""

import json
import os
import re
import subprocess
import sys
import tempfile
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
    url: str
    token: str
    greeting: str

    @property
    def link(self):
        return f"{self.url}/?token={self.token}"

    def as_stranger(self):
        return self._replace(token="")

    def ask(self, path, body=None, **headers):
        """A header's name has _ for -. A body that is not bytes goes as JSON."""
        if self.token:
            headers.setdefault("Authorization", f"Bearer {self.token}")
        if body is not None:
            headers.setdefault("Content_Type", "application/json")
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        connection = HTTPConnection(self.url.removeprefix("http://"), timeout=60)
        try:
            connection.request("GET" if body is None else "POST", path, body, named)
            response = connection.getresponse()
            lowered = {name.lower(): value for name, value in response.getheaders()}
            return Answer(response.status, response.read(), lowered)
        finally:
            connection.close()


@contextmanager
def serving(db, *options, data_home=None):
    """The server's ``token`` is the one that it made, if any. Its file goes in ``data_home``."""
    command = [sys.executable, "-m", "heeler", "serve", "--db", str(db), "--port", "0", *options]
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen(
            command,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"XDG_DATA_HOME": str(data_home or scratch)},
        ) as process,
    ):
        try:
            greeting = ""
            while "Send OTLP" not in greeting and (line := process.stderr.readline()):
                greeting += line
            address = re.search(r" at (http://.*:(\d+))$", greeting, re.MULTILINE)
            assert address, greeting
            token = "".join(re.findall(r"\?token=(\w+)", greeting))
            yield Server(process, int(address[2]), address[1], token, greeting)
        finally:
            process.kill()
        assert "Traceback" not in (said := process.stderr.read()), said
