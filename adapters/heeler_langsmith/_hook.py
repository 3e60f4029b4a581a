"""The entry point for live runs. It imports without LangSmith, and ``_patches`` does the work."""

from importlib import import_module


class LangSmithHook:
    """Code marked with LangSmith's @traceable."""

    # The package loads this module lazily. Hooking any earlier would cost 100 ms to import it.
    module = "langsmith.run_helpers"

    def __init__(self) -> None:
        self._installed = False

    def install(self) -> None:
        if not self._installed:
            from heeler_langsmith._patches import watch

            watch(import_module(self.module))
            self._installed = True
