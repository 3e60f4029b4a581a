"""What the dispatcher tells its handlers, as plain records."""

import re
from typing import Any, NamedTuple

_UUID = re.compile(r"-[0-9a-f-]{36}\Z")


class Entered(NamedTuple):
    """An instrumented function was called."""

    id: str
    parent_id: str | None
    instance: Any
    arguments: dict[str, Any]

    @property
    def name(self) -> str:
        return _UUID.sub("", self.id)

    @property
    def method(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def first_argument(self) -> Any:
        return next(iter(self.arguments.values()), None)


class Exited(NamedTuple):
    """It returned or raised."""

    id: str
    result: Any = None
    error: BaseException | None = None


class Happened(NamedTuple):
    """An event was fired for the span with this id."""

    id: str
    event: Any


Signal = Entered | Exited | Happened
