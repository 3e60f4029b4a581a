"""Short names for what a check or a suite says, the same on every machine."""

import re
import zlib
from collections.abc import Iterable

from heeler._scorers.base import Scorer
from heeler._suites.case import TestCase

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def identity_of(scorer: Scorer, turn: int | None) -> str:
    """Tell a check from others of its kind. With other parameters, it is another check."""
    return f"{scorer.kind}:{zlib.crc32(_spelled((scorer, turn))):08x}"


def suite_hash(cases: Iterable[TestCase]) -> str:
    """Paths are left out, since they depend on where the suite was run from."""
    import hashlib

    said = [{k: v for k, v in vars(c).items() if k not in ("traces", "mapping")} for c in cases]
    return hashlib.sha256(_spelled(said)).hexdigest()[:12]


def _spelled(value: object) -> bytes:
    return _ADDRESS.sub("", repr(value)).encode(errors="replace")
