"""Not written yet."""


class PydanticAIConverter:
    """Not written yet."""

    def detect(self, sample: object) -> float:
        return 0.0
