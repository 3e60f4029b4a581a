"""Deciding which mutants were caught, where a case lets a share of its runs fail."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from heeler_toolkit._mutation.good_runs import Taking
from heeler_toolkit._mutation.mutants import Mutant

_Group = tuple[str, str | None]


def settle_catches(mutants: Sequence[Mutant], takings: Iterable[Taking]) -> None:
    """Fill in ``caught_by``. ``takings`` has one item for each time that a case took a run.

    A check that is not critical counts only if its case would fail were the fault in every run
    that can have it, as it would be had the agent changed.
    """
    runs = Counter(map(_group, takings))
    tries = Counter((mutant.fault.id, mutant.run) for mutant in mutants)
    lost: dict[tuple[str, _Group], float] = defaultdict(float)
    for mutant in mutants:
        for taking, failed, _ in mutant.reactions:
            share = bool(failed) / tries[mutant.fault.id, mutant.run] / runs[_group(taking)]
            lost[mutant.fault.id, _group(taking)] += share
    for mutant in mutants:
        for taking, failed, _ in mutant.reactions:
            bites = lost[mutant.fault.id, _group(taking)] > 1 - taking.case.pass_threshold + 1e-9
            kinds = [check.kind for check in failed if bites or check.critical]
            mutant.caught_by = list(dict.fromkeys([*mutant.caught_by, *kinds]))


def _group(taking: Taking) -> _Group:
    return taking.case.name, taking.group
