"""Not written yet."""


class MappedConverter:
    def __init__(self, path: object) -> None:
        raise NotImplementedError
