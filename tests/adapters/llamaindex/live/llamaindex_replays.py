"""Running an app in each mode of a cassette, and seeing what really happened."""

from contextlib import ExitStack, suppress

import pytest

import heeler


class Tape:
    """One cassette. A test's tools add to ``ran``, and its model is the scripted server."""

    def __init__(self, path, server):
        self.path = path
        self.server = server
        self.ran = []
        self.requests = 0
        self.trace = None

    def play(self, app, *blocks):
        """Run an app inside some blocks, and return its result."""
        self.ran.clear()
        before = len(self.server.requests)
        try:
            with ExitStack() as stack:
                for block in blocks:
                    stack.enter_context(block)
                captured = stack.enter_context(heeler.capture())
                result = app()
        finally:
            self.requests = len(self.server.requests) - before
        self.trace = captured.trace
        return result

    def cassette(self, mode="replay", **options):
        return heeler.cassette(self.path, mode, **options)

    def record(self, app, **options):
        return self.play(app, self.cassette("record", **options))

    def replay(self, app, **options):
        """Replay, and check that nothing really ran and that the trace is the recorded one."""
        recorded = facts(self.trace)
        result = self.play(app, self.cassette(**options))
        assert (self.ran, self.requests) == ([], 0)
        assert facts(self.trace) == recorded
        return result

    def round_trip(self, app, ran):
        """Record an app, which really runs some tools, and check that its replay is the same."""
        recorded = self.record(app)
        assert sorted(self.ran) == ran
        replayed = self.replay(app)
        assert replayed == recorded
        return replayed

    def refuses(self, app, words, block=None):
        """Check that a block raises though the app swallows every error, and that no tool ran."""

        def swallowing():
            with suppress(Exception):
                app()

        with pytest.raises(heeler.HeelerError, match=f"(?s){words}"):
            self.play(swallowing, block or self.cassette())
        assert self.ran == []


def facts(trace):
    calls = [(c.name, c.arguments, c.status, c.output, c.approved) for c in trace.tool_calls]
    documents = [(found.id, found.content, found.score) for found in trace.documents]
    gaps = trace.gaps.keys() - {"timing"}
    return trace.output, trace.status, sorted(calls, key=str), documents, trace.total_tokens, gaps
