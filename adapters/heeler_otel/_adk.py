"""Not written yet."""


class AdkDialect:
    """Not written yet."""

    def detect(self, span: object) -> float:
        return 0.0
