"""A loopback stand-in for LangSmith, which notes every request that it gets."""

import json
import os
import threading
from contextlib import contextmanager
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from langsmith import run_trees, utils

from helpers.langsmith_queries import QUERIES


class StandIn(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.uploads, self.runs = [], [], {}
        self.version, self.multipart, self.page_size = "1.0.0", True, 100

    def take_runs(self):
        """Return the runs uploaded since the last call, in order, without ids and times."""
        runs, self.runs = self.runs, {}
        return [
            {
                "name": run["name"],
                "run_type": run["run_type"],
                "parent": runs.get(run.get("parent_run_id"), {}).get("name"),
                "inputs": run.get("inputs"),
                "outputs": run.get("outputs"),
                "error": (run.get("error") or "").partition("\n")[0],
                "tags": run.get("tags"),
                "metadata": sorted(run["extra"]["metadata"]),
                "ended": bool(run.get("end_time")),
            }
            for run in sorted(runs.values(), key=lambda run: run["dotted_order"])
        ]

    def read_upload(self, content_type, body):
        form = message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body)
        parts = {
            part.get_param("name", header="content-disposition"): json.loads(
                part.get_payload(decode=True)
            )
            for part in form.get_payload()
        }
        self.uploads.append(parts)
        for name, value in parts.items():
            _, run_id, *field = name.split(".")
            self._store(run_id, {field[0]: value} if field else value)

    def read_batch(self, batch):
        self.uploads.append(batch)
        for run in [*batch.get("post", ()), *batch.get("patch", ())]:
            self._store(run["id"], run)

    def _store(self, run_id, fields):
        known = self.runs.setdefault(run_id, {})
        known.update({key: value for key, value in fields.items() if value is not None})


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.server.requests.append((self.command, self.path))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, _, parameters = self.path.partition("?")
        if path == "/runs/multipart":
            self.server.read_upload(self.headers["Content-Type"], body)
        elif path == "/runs/batch":
            self.server.read_batch(json.loads(body))
        query = QUERIES.get(path)
        status, reply = query(self.server, body or parameters) if query else (200, self._info())
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def _info(self):
        limits = {"size_limit": 100, "size_limit_bytes": 20_000_000}
        scaling = {"scale_up_nthreads_limit": 1, "scale_up_qsize_trigger": 1000}
        ingest = {"use_multipart_endpoint": self.server.multipart, "scale_down_nempty_trigger": 4}
        return {"version": self.server.version, "batch_ingest_config": limits | scaling | ingest}

    do_GET = do_POST = do_PATCH = do_PUT = answer  # noqa: N815

    def log_message(self, *arguments):
        pass


@contextmanager
def pointed_at_stand_in(monkeypatch):
    """Start as a user with no key and tracing off, whose LangSmith endpoint is the stand-in."""
    with StandIn() as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01], daemon=True)
        thread.start()
        for name in list(os.environ):
            if name.startswith(("LANGSMITH_", "LANGCHAIN_")):
                monkeypatch.delenv(name)
        monkeypatch.setenv("LANGSMITH_ENDPOINT", server.url)
        monkeypatch.setattr(run_trees, "_CLIENT", None)
        utils.get_env_var.cache_clear()
        try:
            yield server
        finally:
            flush()
            utils.get_env_var.cache_clear()
            server.shutdown()
            thread.join()


def switch_tracing_on(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "true")
    monkeypatch.setenv("LANGSMITH_API_KEY", "unused")
    utils.get_env_var.cache_clear()


def flush():
    if run_trees._CLIENT is not None:
        run_trees._CLIENT.flush()


def made_a_client():
    """A client asks for /info from a thread, so its existence is a surer sign than the request."""
    return run_trees._CLIENT is not None
