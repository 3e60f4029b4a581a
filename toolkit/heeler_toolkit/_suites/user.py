"""The ``user`` of a case, whom a model plays."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from heeler._scorers import parameters


@dataclass
class User:
    """A user who reacts to the agent, until the ``goal`` is reached or the turns run out."""

    goal: parameters.Text
    _: KW_ONLY
    max_turns: Annotated[int, parameters.positive_count] = 6
    model: parameters.Text | None = None

    def __post_init__(self) -> None:
        parameters.check_fields(self, "user")
