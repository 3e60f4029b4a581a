"""Not written yet."""


class OpenLLMetryDialect:
    """Not written yet."""

    def detect(self, span: object) -> float:
        return 0.0
