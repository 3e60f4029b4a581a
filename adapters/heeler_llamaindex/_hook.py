"""The entry point, which must import without the framework."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from heeler_llamaindex._listener import Listener


class LlamaIndexHook:
    """LlamaIndex agents, workflows and query engines."""

    module = "llama_index.core"

    def install(self) -> None:
        _listener().attach()


@cache
def _listener() -> "Listener":
    from heeler_llamaindex._listener import Listener
    from heeler_llamaindex._routing import to_capture

    return Listener(to_capture)
