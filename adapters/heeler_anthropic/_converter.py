"""Not written yet."""


class AnthropicConverter:
    """Not written yet."""

    def detect(self, sample: object) -> float:
        return 0.0
