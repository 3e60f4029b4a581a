"""Not written yet."""


class LlamaIndexConverter:
    """Not written yet."""

    def detect(self, sample: object) -> float:
        return 0.0
