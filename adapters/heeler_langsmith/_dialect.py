"""Not written yet."""


class LangSmithDialect:
    """Not written yet."""

    def detect(self, span: object) -> float:
        return 0.0
