"""Letting a model that was made at import, with no key, start in a replay.

The classes for OpenAI keep the key that they found, even an empty one, and make their client at the
first call. A cassette's dummy key is in the environment by then, where the client must look for it.
"""

from typing import Any

from llama_index.core.base.embeddings.base import BaseEmbedding
from llama_index.core.base.llms.base import BaseLLM

from heeler.plugin import Method, current_stand_in, patch
from heeler_llamaindex._replay.wrapping import for_each_subclass

_METHOD = "_get_credential_kwargs"


def install() -> None:
    for_each_subclass(BaseLLM, _patch_class)
    for_each_subclass(BaseEmbedding, _patch_class)


def _patch_class(kind: type) -> None:
    if _METHOD in vars(kind):
        patch(kind, _METHOD, _wrap_credentials)


def _wrap_credentials(original: Method) -> Method:
    def get_credentials(*args: Any, **kwargs: Any) -> Any:
        credentials = original(*args, **kwargs)
        if credentials.get("api_key") == "" and current_stand_in():
            return credentials | {"api_key": None}
        return credentials

    return get_credentials
