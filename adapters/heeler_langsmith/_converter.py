"""Not written yet."""


class LangSmithConverter:
    """Not written yet."""

    def detect(self, sample: object) -> float:
        return 0.0
