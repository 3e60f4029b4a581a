"""Temporary copies of inputs."""

import gzip
import json
import os
import subprocess
import sys

import pytest

from heeler._reading import content
from helpers.traces import says, user


@pytest.mark.parametrize("buffering", [0, 2])
def test_copies_that_share_a_file_are_read_apart(buffering):
    first, second = content._Copy([b"abc", b"def"]), content._Copy([b"xyz"])
    one, again, other = first.open(buffering), first.open(buffering), second.open(buffering)
    assert (one.read(2), other.read(1), again.read(), one.read()) == (
        b"ab",
        b"x",
        b"abcdef",
        b"cdef",
    )
    assert (other.seek(-1, os.SEEK_END), other.read(9)) == (2, b"z")
    one.seek(7)
    assert one.read() == b""


def test_a_full_file_is_closed_with_its_last_copy(monkeypatch):
    monkeypatch.setattr(content, "_SPOOL_BYTES", 3)
    first, second = content._Copy([b"abc"]), content._Copy([b"xyz"])
    file = first._spool._file
    del first
    assert file.closed
    assert second.open(0).read() == b"xyz"


def test_there_may_be_more_packed_inputs_than_open_files(write):
    resource = pytest.importorskip("resource")
    for number in range(100):
        run = json.dumps({"messages": [user(f"Task {number}"), says("Done.")]})
        write(f"runs/{number}.json.gz", gzip.compress(run.encode()))
    done = subprocess.run(
        [sys.executable, "-m", "heeler", "convert", "runs"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)),
        capture_output=True,
        check=True,
    )
    assert len(set(done.stdout.splitlines())) == 100
