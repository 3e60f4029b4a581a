"""Finding the model that the user named. There is no built-in default."""

import os
from typing import Any, cast

from heeler._errors import HeelerError
from heeler._models import Model
from heeler._registry import entry_points, load_plugin
from heeler._scorers import parameters
from heeler_toolkit._config import read_config

_VARIABLE = "HEELER_JUDGE_MODEL"
_EXAMPLE = "such as openai:gpt-4o-mini"


def choose_model(given: Any) -> Model:
    """Take a Model, or ``PLUGIN:NAME``, or the user's default. Raise ValueError if none will do."""
    if given is None:
        given = os.environ.get(_VARIABLE) or read_config().judge_model
    if given is None:
        raise ValueError(
            f"no model is named; give one ({_EXAMPLE}) as `model`, in {_VARIABLE}, or as "
            "judge_model in [tool.heeler]"
        )
    if isinstance(given, str):
        return _named(given)
    if isinstance(given, type) or not callable(getattr(given, "ask", None)):
        wrapped = "a Pydantic AI model goes inside heeler_pydantic_ai.PydanticAIModel"
        raise parameters.wrong(f"a name or a heeler.plugin.Model ({wrapped})", given)
    for member in ("name", "identity"):
        if member not in dir(given):  # reading it might make a client
            raise ValueError(f"{type(given).__name__} has no `{member}`; see heeler.plugin.Model")
    return cast(Model, given)


def _named(text: str) -> Model:
    plugin, _, name = text.partition(":")
    if plugin not in entry_points("models") or not name.strip():
        starts = " or ".join(f"{known}:" for known in entry_points("models"))
        raise ValueError(f"expected {starts} and then a name, {_EXAMPLE}, but got {text!r}")
    try:
        return cast(Model, load_plugin("models", plugin)(name.strip()))
    except HeelerError as error:
        raise ValueError(str(error)) from None
