"""Not written yet."""


class AgentdogConverter:
    """Not written yet."""

    def detect(self, sample: object) -> float:
        return 0.0
