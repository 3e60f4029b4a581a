"""What mutating a suite found, and its JSON form."""

from dataclasses import dataclass
from typing import Any

from heeler_toolkit._mutation.advice import Remedy
from heeler_toolkit._mutation.faults.catalogue import FAULTS, Fault
from heeler_toolkit._mutation.mutants import Mutant

_SCHEMA_VERSION = 1


@dataclass
class Outcome:
    mutants: list[Mutant]
    remedies: list[Remedy]
    runs: int
    seed: int
    warnings: list[str]

    @property
    def caught(self) -> int:
        return sum(bool(mutant.caught_by) for mutant in self.mutants)

    @property
    def score(self) -> float:
        return self.caught / len(self.mutants)

    def reaches(self, min_score: float | None) -> bool:
        return min_score is None or self.score >= min_score

    def of(self, fault: Fault) -> list[Mutant]:
        return [mutant for mutant in self.mutants if mutant.fault is fault]

    def to_dict(self, min_score: float | None) -> dict[str, Any]:
        places = {m: place for place, remedy in enumerate(self.remedies) for m in remedy.catches}

        def record(mutant: Mutant) -> dict[str, Any]:
            return {
                "trace_id": mutant.trace_id,
                "change": mutant.what,
                "caught_by": mutant.caught_by,
                "remedy": places.get(mutant),
            }

        return {
            "schema_version": _SCHEMA_VERSION,
            "passed": self.reaches(min_score),
            "score": self.score,
            "min_score": min_score,
            "seed": self.seed,
            "runs": self.runs,
            "planted": len(self.mutants),
            "caught": self.caught,
            "faults": {fault.id: list(map(record, self.of(fault))) for fault in FAULTS},
            "remedies": [{"case": r.case, "check": r.spec} for r in self.remedies],
            "warnings": self.warnings,
        }
