"""The dummy keys that let clients start in a replay, where there is no real one.

A library that finds a key may do more than call a model with it. The patches here keep a dummy from
switching on an export, or from changing which provider is used.
"""

import os
import re
import sys
from collections.abc import Callable, Collection
from importlib import import_module
from pathlib import Path
from typing import Any

from heeler.plugin import Method

DUMMY_KEY = "heeler-replay"

_KEYS = (
    "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "AZURE_API_KEY", "AZURE_OPENAI_API_KEY",
    "CEREBRAS_API_KEY", "CO_API_KEY", "COHERE_API_KEY", "DEEPSEEK_API_KEY", "FIREWORKS_API_KEY",
    "GEMINI_API_KEY", "GOOGLE_API_KEY", "GROQ_API_KEY", "MISTRAL_API_KEY", "OPENAI_API_KEY",
    "OPENROUTER_API_KEY", "PERPLEXITY_API_KEY", "TOGETHER_API_KEY", "VOYAGE_API_KEY", "XAI_API_KEY",
)  # fmt: skip
_GOOGLE_TOKEN = "HEELER_GOOGLE_TOKEN"
"""Google has no variable for a token, so this one is read by ``_wrap_google_credentials``."""
_BY_ADDRESS = {
    r"^/(?:model/|guardrail/|knowledgebases/|flows/|retrieveAndGenerate)|/agentAliases/": {
        "AWS_ACCESS_KEY_ID": DUMMY_KEY,
        "AWS_SECRET_ACCESS_KEY": DUMMY_KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    },
    r"^/deployments/": {
        "AZURE_OPENAI_ENDPOINT": f"https://{DUMMY_KEY}.invalid",
        "OPENAI_API_VERSION": "2024-10-21",
    },
    r"^/[^/]+:[a-z]\w+$": {_GOOGLE_TOKEN: DUMMY_KEY, "ANTHROPIC_VERTEX_PROJECT_ID": DUMMY_KEY},
}
"""A cloud's variables serve its other services too, so they are set only for its own cassettes."""


def replay_environment(addresses: Collection[str]) -> dict[str, str]:
    """Return the variables that clients need, for a cassette with requests to these addresses."""
    variables = dict.fromkeys(_KEYS, DUMMY_KEY)
    for pattern, more in _BY_ADDRESS.items():
        if any(re.search(pattern, address) for address in addresses):
            variables |= more
    return variables


def _is_dummy(variable: str) -> bool:
    return os.environ.get(variable) == DUMMY_KEY


def _wrap_google_credentials(original: Method) -> Method:
    """Give Vertex AI's clients a token if the user has none, so no metadata server is asked."""

    def default(*args: Any, **kwargs: Any) -> Any:
        if not _is_dummy(_GOOGLE_TOKEN) or _has_google_credentials():
            return original(*args, **kwargs)
        credentials = import_module("google.oauth2.credentials").Credentials(DUMMY_KEY)
        credentials.refresh = lambda request: None  # some clients refresh a token that is valid
        return credentials, os.environ.get("GOOGLE_CLOUD_PROJECT") or DUMMY_KEY

    return default


def _has_google_credentials() -> bool:
    signed_in = import_module("google.auth._cloud_sdk").get_application_default_credentials_path()
    return Path(os.environ.get("GOOGLE_APPLICATION_CREDENTIALS") or signed_in).is_file()


# The functions at the top of the module ``openai`` refuse to work if they find both kinds of key.


def _wrap_has_azure(original: Method) -> Method:
    def has_azure_credentials() -> Any:
        has_endpoint = sys.modules["openai"].azure_endpoint is not None
        return has_endpoint if _is_dummy("AZURE_OPENAI_API_KEY") else original()

    return has_azure_credentials


def _wrap_has_openai(original: Method) -> Method:
    def has_openai_credentials() -> Any:
        has_endpoint = sys.modules["openai"].azure_endpoint is not None
        return not has_endpoint if _is_dummy("OPENAI_API_KEY") else original()

    return has_openai_credentials


def _wrap_export(original: Method) -> Method:
    """Keep the Agents SDK from uploading its traces, as it does whenever OpenAI's key is set."""

    def export(exporter: Any, items: list[Any], *args: Any, **kwargs: Any) -> Any:
        if (exporter._api_key or os.environ.get("OPENAI_API_KEY")) == DUMMY_KEY:
            items = [item for item in items if getattr(item, "tracing_api_key", None)]
        return original(exporter, items, *args, **kwargs)

    return export


PATCHES: dict[str, dict[str, Callable[[Method], Method]]] = {
    "agents.tracing.processors": {
        "BackendSpanExporter.export": _wrap_export,
        "BackendSpanExporter._export_with_deadline": _wrap_export,
    },
    "google.auth": {"default": _wrap_google_credentials},
    "openai": {
        "_has_azure_credentials": _wrap_has_azure,
        "_has_openai_credentials": _wrap_has_openai,
    },
}
"""By module, the methods to patch."""
