"""The ``user`` of a case, whom a model plays."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from heeler._models import Model
from heeler._scorers import parameters


@dataclass
class User:
    """A user who reacts to the agent, until the ``goal`` is reached or the turns run out.

    ``max_turns`` counts the case's own input or turns too. The ``model`` is chosen as a judge's is,
    but only when it is needed, since a replay has no use for it.
    """

    goal: parameters.Text
    _: KW_ONLY
    max_turns: Annotated[int, parameters.positive_count] = 6
    model: str | Model | None = None

    def __post_init__(self) -> None:
        parameters.check_fields(self, "user")
