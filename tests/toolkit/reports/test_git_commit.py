import subprocess
from importlib import metadata
from pathlib import Path

import pytest

from heeler_toolkit._reports.summary import git_commit
from helpers.sample_reports import GOOD, report_of, written


@pytest.fixture
def git(write, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(Path.cwd().parent))
    settings = ["-c", "user.name=test", "-c", "user.email=test@invalid", "-c", "commit.gpgsign=0"]
    return lambda *words: subprocess.check_output(["git", *settings, *words], text=True).strip()


@pytest.fixture
def commit(git, write):
    git("init", "-q")
    git("add", write("agent.py", "old"))
    git("commit", "-qm", "Start")
    return git("rev-parse", "HEAD")


def test_there_is_no_commit_outside_a_repository_or_in_an_empty_one(git):
    assert git_commit() is None
    assert "Commit" not in written(report_of({"a": [GOOD]}), "html")
    git("init", "-q")
    assert git_commit() is None


def test_there_is_no_commit_without_git(commit, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert git_commit() is None


def test_only_a_tracked_file_makes_it_dirty(commit, write):
    write("report.html", "")
    assert git_commit() == commit
    write("agent.py", "changed")
    assert git_commit() == f"{commit}-dirty"


@pytest.mark.parametrize("format", ["html", "junit", "markdown"])
def test_a_report_says_what_it_was_made_with(commit, write, format):
    write("agent.py", "changed")
    text = written(report := report_of({"a": [GOOD]}), format)
    for fact in (commit, "-dirty", report.suite_hash, metadata.version("heeler")):
        assert fact in text
