"""The dummy keys that let clients start in a replay, where there is no real one."""

import os
from collections.abc import Callable, Collection
from typing import Any

from heeler.plugin import Method
from heeler_http._destinations import error_form_at

DUMMY_KEY = "heeler-replay"

_KEYS = (
    "ANTHROPIC_API_KEY", "AZURE_API_KEY", "AZURE_OPENAI_API_KEY", "CEREBRAS_API_KEY", "CO_API_KEY",
    "COHERE_API_KEY", "DEEPSEEK_API_KEY", "FIREWORKS_API_KEY", "GROQ_API_KEY", "MISTRAL_API_KEY",
    "OPENAI_API_KEY", "OPENROUTER_API_KEY", "PERPLEXITY_API_KEY", "TOGETHER_API_KEY",
    "VOYAGE_API_KEY", "XAI_API_KEY", "GEMINI_API_KEY",
)  # fmt: skip
_AWS = {
    "AWS_ACCESS_KEY_ID": DUMMY_KEY,
    "AWS_SECRET_ACCESS_KEY": DUMMY_KEY,
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def replay_environment(addresses: Collection[str]) -> dict[str, str]:
    """Return the variables that clients need. Amazon's are set only for a cassette of Bedrock."""
    variables = dict.fromkeys(_KEYS, DUMMY_KEY)
    if any(error_form_at(address) == "aws" for address in addresses):
        variables |= _AWS
    return variables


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
}
"""By module, the methods to patch."""
