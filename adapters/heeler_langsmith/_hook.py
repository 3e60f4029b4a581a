"""The entry point for live runs. It imports without LangSmith, and ``_patches`` does the work."""

from importlib import import_module


class LangSmithHook:
    """Code marked with LangSmith's @traceable."""

    # Not the package, which loads lazily: importing this module for it would take 100 ms or more.
    module = "langsmith.run_helpers"

    def __init__(self) -> None:
        self._installed = False

    def install(self) -> None:
        if not self._installed:
            from heeler_langsmith._patches import watch

            watch(import_module(self.module))
            self._installed = True
