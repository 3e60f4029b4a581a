"""Not written yet."""


class AgentsConverter:
    """Not written yet."""

    def detect(self, sample: object) -> float:
        return 0.0
