"""Not written yet."""


class AgentEvalConverter:
    """Not written yet."""

    def detect(self, sample: object) -> float:
        return 0.0
