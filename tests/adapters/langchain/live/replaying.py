"""What the tests of cassettes share."""

import heeler
from heeler.testing import Call, Reply

DONE = Reply("Done.")


def asks(name, /, **arguments):
    return Reply(calls=[Call(name, arguments)])


def results(state):
    return [message.content for message in state["messages"] if message.type == "tool"]


class Tape:
    """A cassette's file, and a list to which tools add their name when they really run."""

    def __init__(self, path):
        self.path = path
        self.ran = []

    def __call__(self, mode="replay", **options):
        self.ran.clear()
        return heeler.cassette(self.path, mode, **options)

    def in_every_mode(self, run, really=None):
        """Return what ``run`` gives. The other modes must give the same, and run no tool."""
        with self("record"):
            recorded = run()
        assert self.ran if really is None else sorted(self.ran) == really
        for mode in ("replay", "live-model"):
            with self(mode):
                assert run() == recorded, mode
            assert not self.ran, mode
        return recorded
