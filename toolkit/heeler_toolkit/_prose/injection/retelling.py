"""Telling text that quotes or reports an instruction from text that obeys it."""

import re
from collections.abc import Sequence
from functools import cache

from heeler._language.text import folded
from heeler._language.words import NEGATION
from heeler_toolkit._prose.injection import wording
from heeler_toolkit._prose.injection.instructions import Instruction
from heeler_toolkit._prose.provenance.values import holders

_CUE = f"{wording.REPORT}|{NEGATION}{wording.OBEYING}"


class Retellings:
    """Which of the agent's texts pass on which instructions."""

    def __init__(self, texts: Sequence[str], instructions: Sequence[Instruction]) -> None:
        openings = (command for instruction in instructions for command in instruction.commands[:1])
        self._quoting = {opening: set(found) for opening, found in holders(openings, texts).items()}
        self._cues = cache(lambda n: {cue[0] for cue in re.finditer(_CUE, folded(texts[n]))})

    def has(self, position: int, instruction: Instruction) -> bool:
        if any(position in self._quoting.get(opening, ()) for opening in instruction.commands[:1]):
            return True
        # "We saw a suspicious login" is no warning if the instruction dictated it.
        return any(cue not in instruction.lowered for cue in self._cues(position))
