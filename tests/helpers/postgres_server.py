"""A PostgreSQL server and a PgBouncer of the tests' own, on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from helpers.ports import reserved_port

_USER = "postgres" if os.geteuid() == 0 else None  # both refuse to run as root


def _programs():
    on_path = shutil.which("initdb")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    assert found, "install PostgreSQL, or put its initdb on the path"
    return found[-1].resolve().parent


@contextmanager
def running_postgres():
    """Yield the server's URL, without a database."""
    with tempfile.TemporaryDirectory() as folder, reserved_port() as port:

        def run(program, *arguments):
            command = [_programs() / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=_USER, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        if _USER:
            shutil.chown(folder, _USER)
        run("initdb", "-U", "heeler", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k {folder} -c fsync=off"
        run("pg_ctl", "start", "-w", "-l", f"{folder}/log", "-o", options)
        try:
            yield f"postgresql://heeler@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@contextmanager
def frozen(url):
    """Stop every process of a server that these tests started. Its sockets stay open."""
    with psycopg.connect(url) as connection:
        (folder,) = connection.execute("SHOW data_directory").fetchone()
        children = [pid for (pid,) in connection.execute("SELECT pid FROM pg_stat_activity")]
    parent = int(Path(folder, "postmaster.pid").read_text().split()[0])
    with stopped(parent, *children):
        yield


@contextmanager
def stopped(*pids):
    def send(number):
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)


@contextmanager
def running_pgbouncer(url, pool_size):
    """Yield the URL of the same database, behind a pool in transaction mode."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "install PgBouncer"
    server = urlsplit(url)
    with tempfile.TemporaryDirectory() as folder, reserved_port() as port:
        if _USER:
            shutil.chown(folder, _USER)
        Path(folder, "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port} user=heeler\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = transaction\ndefault_pool_size = {pool_size}\n"
            "server_round_robin = 1\n"
        )
        with subprocess.Popen([program, "-q", "pgbouncer.ini"], user=_USER, cwd=folder) as pooler:
            try:
                while not _listens(port):
                    assert pooler.poll() is None, "PgBouncer did not start"
                    time.sleep(0.02)
                yield f"postgresql://heeler@127.0.0.1:{port}{server.path}"
            finally:
                pooler.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
