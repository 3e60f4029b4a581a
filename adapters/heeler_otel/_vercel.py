"""Not written yet."""


class VercelDialect:
    """Not written yet."""

    def detect(self, span: object) -> float:
        return 0.0
