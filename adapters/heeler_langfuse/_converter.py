"""Not written yet."""


class LangfuseConverter:
    """Not written yet."""

    def detect(self, sample: object) -> float:
        return 0.0
