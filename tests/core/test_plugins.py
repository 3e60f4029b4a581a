"""Plugins, installed as a stranger's would be: a module and its entry points."""

import os
import subprocess
import sys

import pytest

from helpers.traces import says, user

MODULE = '''
import click, heeler
from heeler.plugin import Run, Span

class Steps:
    """A list of tool names."""

    def detect(self, sample):
        return float(any("steps" in value for value in sample.values))

    def read(self, source):
        for record in source.records():
            names = record.value["steps"]
            yield Run(id=record.id, spans=[Span(id=n, kind="tool", name=n) for n in names])

class Greedy(Steps):
    def detect(self, sample):
        return 0.5

@heeler.scorer
def has_calls(trace):
    return bool(trace.tool_calls)

@click.command()
def hello():
    click.echo("hello")
'''


@pytest.fixture
def heeler_with(write):
    write("site/stranger.py", MODULE)
    write("site/stranger-1.0.dist-info/METADATA", "Name: stranger\nVersion: 1.0\n")
    write("chat.json", [user("Hi"), says("Hello.")])

    def run(entry_points, *arguments):
        write("site/stranger-1.0.dist-info/entry_points.txt", entry_points)
        command = [sys.executable, "-m", "heeler", *arguments]
        environment = {**os.environ, "PYTHONPATH": "site"}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run


def test_a_converter_a_scorer_and_a_command(heeler_with, write):
    points = """
    [heeler.converters]
    steps = stranger:Steps
    [heeler.scorers]
    has_calls = stranger:has_calls
    [heeler.commands]
    hello = stranger:hello
    """
    write("run.json", {"steps": ["search", "book"]})
    write("s.yaml", "asserts: [{kind: has_calls}, {kind: used_tools, required: [book]}]")
    assert heeler_with(points, "run", "s.yaml", "--traces", "run.json").returncode == 0
    assert heeler_with(points, "hello").stdout == "hello\n"
    assert "A list of tool names. (from stranger)" in heeler_with(points, "adapters").stdout


def test_a_broken_plugin_is_reported_and_stops_no_other(heeler_with):
    points = "[heeler.converters]\nbad = stranger:Absent"
    done = heeler_with(points, "convert", "chat.json")
    assert (done.returncode, "Hello." in done.stdout) == (0, True)
    assert "the converter 'bad' from stranger could not be loaded" in done.stderr
    assert "broken" in heeler_with(points, "adapters").stdout


@pytest.mark.parametrize(
    ("point", "both"),
    [
        ("otel = stranger:Steps", ("stranger:Steps", "OtelConverter")),
        ("greedy = stranger:Greedy", ("'greedy'", "'openai'")),
    ],
)
def test_a_duplicate_name_or_a_tie_names_both(heeler_with, point, both):
    done = heeler_with(f"[heeler.converters]\n{point}", "convert", "chat.json")
    assert done.returncode == 2
    assert all(name in done.stderr for name in both)
