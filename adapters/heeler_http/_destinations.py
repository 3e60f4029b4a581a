"""Which requests a cassette has to answer, and what it is told of each.

These are a model's calls, the requests that set a remote agent running, and all other work that is
sent to a model's provider, since that needs a key too. Telemetry and signing in are left alone, as
is all ordinary traffic.
"""

import io
import re
from dataclasses import replace
from hashlib import sha256
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from heeler.plugin import ModelRequest
from heeler_http import _routes
from heeler_http._callers import find_caller, sending_package
from heeler_http._framing import json_in
from heeler_payloads import is_conversation
from heeler_payloads.evening_out import evened_out
from heeler_payloads.failures import ErrorForm
from heeler_payloads.tools import all_tools_offered, forced_tool, hosted_tools
from heeler_payloads.values import Json, first, label, mapping

REMOTE_AGENT = "remote_agent"
"""The name by which ``live_tools`` lets an agent that runs elsewhere really run."""

# These packages send nothing but requests to a provider, or to a remote agent's server.
_PROVIDERS_CLIENTS = {
    "a2a", "anthropic", "cerebras", "cohere", "fireworks", "google.genai", "groq", "langgraph_sdk",
    "mistralai", "ollama", "openai", "openrouter", "together", "voyageai",
}  # fmt: skip
_CLOUDS_MODEL_HOSTS = re.compile(
    r"(?:generativelanguage|aiplatform)\.googleapis\.com$|\.(?:openai|ai)\.azure\.com$"
)
_MODEL_WORK = re.compile(
    r"(?i)/(?:embed|embeddings?|rerank(?:ing)?|moderations|classify|tokenize|count_tokens"
    r"|input_tokens|images/\w+|audio/\w+|api/show)$"
)
"""The end of a path at which any server does other work, if the request names a model."""
_PROVIDERS_WORK = re.compile(
    r"/[^/]+:(?:countTokens|computeTokens|embedContent|batchEmbedContents)$"
    r"|/model/.+/count-tokens$|/guardrail/[^/]+/version/[^/]+/apply$"
    r"|/knowledgebases/[^/]+/retrieve$"
)
"""The end of a path that only a provider has."""
_TELEMETRY_OR_SIGNING_IN = re.compile(
    r"/(?:traces|ingest|telemetry|oauth2?|identity|metadata|computeMetadata)(?:/|$)|/token$"
)
_BASE_OF_PATH = re.compile(
    r"^(?:.*/(?:v\d\w*|openai)(?=/))?(?:/projects/[^/]+)?(?:/locations/[^/]+)?"
    r"(?:/publishers/[^/]+)?"
)
_START_OF_ARN = re.compile(r"arn:[\w-]+:bedrock:[\w-]*:\d*:")
_ERROR_FORMS: dict[ErrorForm, str] = {
    "aws": r"^/(?:model|guardrail|knowledgebases)/",
    "anthropic": r"^/messages|[rR]awPredict$",
    "google": r":\w+$|^/interactions",
    "ollama": r"^/api/",
}


class Outgoing(NamedTuple):
    """A request that is about to be sent. Its headers are never looked at."""

    method: str
    url: str
    content: bytes | None
    """None if the body cannot be seen without using it up."""


def content_of(body: Any) -> bytes | None:
    """Return a request's bytes, or None if they cannot be seen without using them up."""
    if body is None:
        return b""
    if isinstance(body, str):
        return body.encode(errors="replace")
    if isinstance(body, io.BytesIO):
        return body.getvalue()
    return bytes(body) if isinstance(body, bytes | bytearray) else None


def describe(outgoing: Outgoing) -> ModelRequest | None:
    """Describe a request for the stand-in, or return None if it is to be left alone."""
    url = urlsplit(outgoing.url)
    host = url.hostname or ""
    path = url.path.rstrip("/")
    body = mapping(json_in(outgoing.content or b""))
    route = None
    may_be_a_step = _routes.is_known_address(path) or _routes.may_be_model_request(body)
    if outgoing.method == "POST" and may_be_a_step:
        client = find_caller().client
        if _routes.remote_agent(path, body, client):
            return ModelRequest(address=_address(path), body=body, hosted_tools=[REMOTE_AGENT])
        if ending := _routes.toolless_model(path, body, client):
            return _other_work(outgoing, ending, body)
        route = _routes.route_of(host, path, body, client)
    if route and route.ending and route.is_certain:
        return _model_call(_address(route.ending), body)
    if route and route.ending and route.is_other_work:
        return _other_work(outgoing, route.ending, body)

    if _TELEMETRY_OR_SIGNING_IN.search(path):
        return None
    names_a_model = label(body, "model") is not None
    if work := _PROVIDERS_WORK.search(path) or (names_a_model and _MODEL_WORK.search(path)):
        return _other_work(outgoing, work[0], body)
    may_be_a_gateway = route is not None and not route.is_other_work
    if may_be_a_gateway and names_a_model and _has_a_question(body):
        return _call_to_gateway(path, body, is_certain=True)
    if _is_providers(host, path) or sending_package() in _PROVIDERS_CLIENTS:
        return _other_work(outgoing, path, body)
    return _call_to_gateway(path, body, is_certain=False) if may_be_a_gateway else None


def _has_a_question(body: Json) -> bool:
    has_conversation = is_conversation(first(body, "messages", "contents", "input"))
    return has_conversation or isinstance(body.get("prompt"), str)


def error_form_at(address: str) -> ErrorForm:
    forms = (form for form, pattern in _ERROR_FORMS.items() if re.search(pattern, address))
    return next(forms, "openai")


def _model_call(address: str, body: Json) -> ModelRequest:
    return ModelRequest(
        address=address,
        body=evened_out(body),
        tools_offered=all_tools_offered(body),
        forced_tool=forced_tool(body),
        hosted_tools=hosted_tools(body),
    )


def _call_to_gateway(path: str, body: Json, *, is_certain: bool) -> ModelRequest:
    """Describe a request to an unknown address, of which only the last word is sure to tell.

    An uncertain address starts with a star, so that a chat service's ``/messages`` is not taken for
    Anthropic's. Its ``user`` and ``metadata`` are kept, since they may be what it is about.
    """
    last_word = path.rpartition("/")[2]
    if is_certain:
        is_ollamas = path.endswith("/api/generate")
        return _model_call("/api/generate" if is_ollamas else f"/{last_word}", body)
    request = _model_call(f"*/{last_word}", body)
    return replace(request, is_certain=False, body=body | request.body)


def _other_work(outgoing: Outgoing, path: str, body: Json) -> ModelRequest:
    method = "" if outgoing.method == "POST" else f"{outgoing.method} "
    content: Any = evened_out(body) if body else _digest(outgoing.content)
    return ModelRequest(address=method + _address(path), body=content, is_step=False)


def _digest(content: bytes | None) -> Json | None:
    """Stand for a body that is not JSON, such as an upload. A form's boundary is new every time."""
    if not content:
        return None
    if content.startswith(b"--"):
        content = content.replace(content.partition(b"\r\n")[0], b"")
    return {"sha256": sha256(content).hexdigest()}


def _is_providers(host: str, path: str) -> bool:
    """Recognise a provider's API. Its web site and a cloud's other services are not that."""
    provider = _routes.provider_at(host)
    if provider in ("google", "azure"):
        return _CLOUDS_MODEL_HOSTS.search(host) is not None
    is_api = provider == "aws" or host.startswith("api.") or path.startswith("/api/")
    return provider is not None and is_api


def _address(path: str) -> str:
    """Leave out of a path what depends on the base URL, the project or the region."""
    return _START_OF_ARN.sub("", unquote(_BASE_OF_PATH.sub("", path))) or "/"
