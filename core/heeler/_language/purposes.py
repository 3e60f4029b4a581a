"""What a tool is for, as far as its name tells.

``{"ok": false}`` from ``refund`` says that the call failed, and from ``validate_address`` that the
address did. Calling ``refund`` twice pays twice, and calling ``order_status`` twice does no harm.
"""

import re
from functools import lru_cache
from itertools import pairwise
from typing import Literal

from heeler._language.actions import VERBS, Action, action_named, only_acts, own_words
from heeler._language.words import Words

Purpose = Literal["change", "lookup", "check", "command", "unknown"]
"""A command, such as a shell's or a browser's, may change things, and is often run again."""

_ASKS = re.compile("check|validate|verify|lint|ping|probe|is|has|can")
_NAMES_A_CHECK = re.compile(
    "check|checker|validator|validation|tests?|health|healthcheck|eligibility|exists|approval"
)
_WATCHES = re.compile("poll|watch")
_LOOKED_UP = re.compile("status|details|info|history")
_INTERPRETED = re.compile("bash|shell|terminal|command|cmd|code|script|python|repl|sql|query")


@lru_cache(maxsize=1024)
def purpose_of(tool: str) -> Purpose:
    name, action = own_words(tool), action_named(tool)
    if not {("check", "in"), ("check", "out")}.isdisjoint(pairwise(name)):
        return "unknown"
    if "and" in name:
        return "change" if action.surely_changes else "unknown"
    if _is_check(tool, name, action):
        return "check"
    if "read" in action.kinds or _WATCHES.fullmatch(name[0]):
        return "lookup"
    if _LOOKED_UP.fullmatch(name[-1]) and not only_acts(tool):
        return "lookup"
    if action.surely_changes:
        return "change"
    if "open" in action.kinds:
        return "lookup" if action.verb == "fetch" else "command"
    if "run" in action.kinds and len(name) == 1:
        return "command"
    may_run = "run" in action.kinds or action.verb not in VERBS
    return "command" if may_run and any(map(_INTERPRETED.fullmatch, name)) else "unknown"


def _is_check(tool: str, name: Words, action: Action) -> bool:
    """``verify_email`` and ``run_tests`` check something, and ``schedule_test`` does not."""
    up_to_verb = name[: name.index(action.verb) + 1] if action.verb in VERBS else name
    if name[0] == "test" or any(map(_ASKS.fullmatch, up_to_verb)):
        return True
    return bool(_NAMES_A_CHECK.fullmatch(name[-1])) and not (
        action.surely_changes and only_acts(tool)
    )
