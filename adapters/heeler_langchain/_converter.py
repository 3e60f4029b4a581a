"""Not written yet."""


class LangChainConverter:
    """Not written yet."""

    def detect(self, sample: object) -> float:
        return 0.0
