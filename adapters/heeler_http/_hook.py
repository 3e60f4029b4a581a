"""The entry points, which must import without the clients.

They all install the same thing. Each has a name of its own so that ``capture(adapters=[...])`` can
choose among the clients.
"""

import sys
from functools import cache
from inspect import isroutine
from typing import Any

from heeler.plugin import patch
from heeler_http import _keys, _libraries, _other_transports, _tool_runners, _unsent

_PATCHES = _libraries.PATCHES | _other_transports.PATCHES | _unsent.PATCHES | _keys.PATCHES
_PATCHES |= _tool_runners.PATCHES
_installed: dict[tuple[str, str], Any] = {}
"""Each patched method as it was last seen, by its module and path."""


class HttpHook:
    """Any client of a model's HTTP API, on httpx, aiohttp, requests, urllib3 or urllib."""

    module = tuple(_PATCHES)
    replay_environment = staticmethod(_keys.replay_environment)

    @staticmethod  # so that a capture sees one function for all the names, and calls it once
    def install() -> None:
        """Apply any patch that is missing. Each capture does so, as mocks put methods back."""
        for module, patches in _PATCHES.items():
            if module not in sys.modules:
                continue
            for path, wrap in patches.items():
                owners, name = _split(path)
                owner = sys.modules.get(module)
                for attribute in owners:
                    owner = getattr(owner, attribute, None)
                method = None if owner is None else getattr(owner, name, None)
                # An older version may lack the method, and a mock in its place sends nothing.
                if method is not _installed.get((module, path)) and isroutine(method):
                    patch(owner, name, wrap)
                    _installed[module, path] = getattr(owner, name)


class OpenAIHook(HttpHook):
    """The OpenAI SDK: Chat Completions and Responses."""


class AnthropicHook(HttpHook):
    """The Anthropic SDK, with its clients for Bedrock and Vertex."""


class GoogleGenAIHook(HttpHook):
    """Google's Gen AI SDK, for Gemini."""


class BedrockHook(HttpHook):
    """Amazon Bedrock, through boto3 or aiobotocore."""


class LiteLLMHook(HttpHook):
    """LiteLLM, for any provider."""


@cache
def _split(path: str) -> tuple[list[str], str]:
    *owners, name = path.split(".")
    return owners, name
