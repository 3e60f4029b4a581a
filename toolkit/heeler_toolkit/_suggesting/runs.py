"""The good runs. They are read once and put aside, since each step goes through them again."""

import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator

from heeler._assembly.cut_offs import cut_off_in
from heeler._errors import HeelerError
from heeler._schema.trace import AgentTrace
from heeler._spill_buffer import SpillBuffer
from heeler._text import counted, listing, quote

SEVERAL = 5
"""With fewer runs than this, what they have in common is as likely to be chance."""
ENOUGH = 10
"""With fewer than this, a suite cannot be expected to generalise."""


class Runs:
    """Each is known by its number. A run that ended in an error or was cut off is left out."""

    def __init__(self, traces: Iterable[AgentTrace]) -> None:
        self._shelf = SpillBuffer()
        count = 0
        unfit: dict[str, list[str]] = defaultdict(list)
        for trace in traces:
            if trace.status == "error":
                unfit["with the status error"].append(name_of(trace))
            elif cut_off_in(trace):
                unfit["whose end was cut off"].append(name_of(trace))
            else:
                self._shelf.put(pickle.dumps(trace))
                count += 1
        self.numbers = range(count)
        self.warnings = [
            f"left out {counted(len(names), 'run')} {why}, which is not known-good and fails any "
            f"suite: {listing(dict.fromkeys(names))}"
            for why, names in unfit.items()
        ]
        if not count:
            raise HeelerError(": ".join(["there is no good run to learn from", *self.warnings]))

    def __getitem__(self, number: int) -> AgentTrace:
        trace: AgentTrace = pickle.loads(self._shelf.get(number))
        return trace

    def each(self, numbers: Iterable[int]) -> Iterator[AgentTrace]:
        return map(self.__getitem__, numbers)


def name_of(trace: AgentTrace) -> str:
    return quote(trace.id or "with no id", 60)
