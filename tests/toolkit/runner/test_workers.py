import json
import subprocess
import threading

import heeler as h
from helpers.spread_runs import RUN, TRACES, command, output_of, write_all


def test_workers_give_the_same_report_and_the_same_traces(write):
    write_all(write)
    alone = output_of(*RUN)
    each, talks = json.loads(alone)["cases"]
    assert (each["runs"], each["passing_runs"], talks["runs"]) == (TRACES + 1, TRACES // 2, 21)
    assert output_of(*RUN, "--workers", "2") == alone
    assert output_of("convert", "runs", "--workers", "3") == output_of("convert", "runs")


def test_a_program_with_threads_can_use_workers(write):
    write_all(write)
    suite = [h.TestCase("booked", [h.UsedTools(["book"])])]
    done = threading.Event()
    thread = threading.Thread(target=done.wait)
    thread.start()
    try:
        report = h.run_suite(suite, traces="runs", workers=2)
    finally:
        done.set()
        thread.join()
    assert report.to_dict() == h.run_suite(suite, traces="runs").to_dict()


def test_a_worker_that_dies_is_an_error(write):
    write_all(write, helper="import os\ndef is_polite(trace): os._exit(0)")
    done = subprocess.run(command(*RUN, "--workers", "2"), capture_output=True, check=False)
    assert (done.returncode, done.stdout) == (2, b"")
    assert b"a worker process died" in done.stderr
