"""A real scheduler with two worker processes, on loopback. They cannot see the suite's folder."""

import json
import socket
import subprocess
import sys

import distributed
import pytest

import heeler as h
from heeler_dask import _cluster
from helpers.spread_runs import HELPER, RUN, output_of, write_all

# The first worker to reach the middle of the job kills itself, as the kernel would.
KILLER = """
import os, signal

def is_polite(trace):
    mark = os.environ.get("KILLED")
    if trace.id == f"{400:032x}" and mark and not os.path.exists(mark):
        open(mark, "x").close()
        os.kill(os.getpid(), signal.SIGKILL)
    return trace.output == "Booked."
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def cluster(tmp_path_factory, monkeypatch):
    """Give the scheduler's address, and its worker processes."""
    home = tmp_path_factory.mktemp("cluster")
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"

    def start(*arguments):
        common = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        return subprocess.Popen([sys.executable, "-m", "dask", *arguments, *common], cwd=home)

    with monkeypatch.context() as patch:
        patch.setenv("KILLED", str(home / "killed"))
        scheduler = start("scheduler", "--port", str(port))
        workers = [start("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)]
    try:
        with distributed.Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        yield address, workers
    finally:
        for process in (*workers, scheduler):
            process.kill()
            process.wait()


def test_a_cluster_gives_the_same_report_and_the_same_traces(write, cluster):
    write_all(write, HELPER)
    address, _ = cluster
    assert output_of(*RUN, "--scheduler", address) == output_of(*RUN)
    assert output_of("convert", "runs", "--scheduler", address) == output_of("convert", "runs")


def test_a_worker_killed_mid_job_loses_nothing(write, cluster):
    write_all(write, KILLER)
    address, workers = cluster
    report = output_of(*RUN, "--scheduler", address)
    assert {worker.poll() for worker in workers} == {None, -9}
    assert report == output_of(*RUN)
    assert json.loads(report)["cases"][0]["passing_runs"] == 350


def test_losing_every_worker_is_an_error(write, cluster, monkeypatch):
    write_all(write)
    address, workers = cluster
    for worker in workers:
        worker.kill()
    monkeypatch.setattr(_cluster, "_SECONDS_WITHOUT_WORKERS", 1)
    with pytest.raises(h.HeelerError, match="has had no worker"):
        h.run_suite("evals", traces="runs", scheduler=address)


def test_an_address_that_nobody_answers_is_an_error(write, monkeypatch):
    write_all(write)
    monkeypatch.setattr(_cluster, "_SECONDS_TO_CONNECT", 1)
    with pytest.raises(h.HeelerError, match="no Dask scheduler answers"):
        h.run_suite("evals", traces="runs", scheduler=f"tcp://127.0.0.1:{free_port()}")
