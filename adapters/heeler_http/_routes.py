"""Telling model traffic from all other traffic.

A request to an address that a provider defines is a model call from the start. Any other request
with a key such as ``message`` may go to a model's gateway or to a mail service, so its reply
decides.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote

from heeler_payloads import is_conversation
from heeler_payloads.values import Json, first, label, mapping, objects, snake_case

_PROMPT_KEYS = ("messages", "contents", "input", "prompt", "inputs", "inputText", "message")
_SETTINGS = ("tools", "max_tokens", "max_completion_tokens", "max_output_tokens", "temperature")
# A request with one of these tells a logging service of a call that has been made.
_REPORT_KEYS = ("output", "outputs", "completion", "response", "choices", "usage")
_GENERATION_KEYS = {
    "finish_reason", "stop_reason", "completion_reason", "done_reason", "generated_text",
    "completion_tokens", "output_tokens", "tool_calls",
}  # fmt: skip
# The words in a path that show work other than generating a reply.
_OTHER_WORK = re.compile(
    r"(?i)embed|rerank|moderat|guard|classif|tokens|tokeniz|cachedcontents|batch|ingest|prompts"
    r"|image|canvas|stability|audio|speech|video|\b(count|logs?|traces?|events|runs|spans)\b"
)
_OTHER_RESULTS = ("embedding", "embeddings", "images", "artifacts")
# Each provider's hosts, under the name that the genai-prices library has for the provider.
_PROVIDERS = {
    "anthropic": r"api\.anthropic\.com|claude\.googleapis\.com",
    "aws": r"bedrock-[\w.-]+\.(amazonaws\.com|api\.aws)",
    "azure": r"azure\.com|azure-api\.net",
    "cerebras": r"cerebras\.ai",
    "deepseek": r"deepseek\.com",
    "fireworks": r"fireworks\.ai",
    "google": r"googleapis\.com",
    "groq": r"groq\.com",
    "mistral": r"mistral\.ai",
    "moonshotai": r"moonshot\.(ai|cn)",
    "novita": r"novita\.ai",
    "openai": r"openai\.com",
    "openrouter": r"openrouter\.ai",
    "perplexity": r"perplexity\.ai",
    "together": r"together\.(xyz|ai)",
    "x-ai": r"x\.ai",
}
_HOSTS = {name: re.compile(rf"(?:^|\.)(?:{hosts})$") for name, hosts in _PROVIDERS.items()}


class _Address(NamedTuple):
    """A pattern for the end of a URL's path.

    If other services may use the same path, ``keys`` and ``clients`` say what else must match.
    """

    name: str
    path: str
    keys: tuple[str, ...] = ()
    """The body must have one of these, unless the request comes from one of the ``clients``."""
    clients: tuple[str, ...] = ()
    provider: str | None = None

    def match(self, path: str, body: Json, client: str | None) -> re.Match[str] | None:
        is_distinct = not (self.keys or self.clients)
        if is_distinct or first(body, *self.keys) or client in self.clients:
            return _ending(self.path, path)
        return None


@lru_cache(maxsize=1024)
def _ending(pattern: str, path: str) -> re.Match[str] | None:
    return re.search(f"(?:{pattern})$", path)


# The addresses of models, each with the name that its span gets.
_MODELS = (
    _Address("chat", r"/deployments/(?P<model>[^/]+)/chat/completions|/chat/completions"),
    _Address("chat", r"/v\d\w*/completions", ("model",)),
    _Address("chat", r"/completions", clients=("openai",)),
    _Address("responses", r"/(?:v\d\w*|openai)/responses", ("model", "previous_response_id")),
    _Address("responses", r"/responses", clients=("openai",)),
    _Address("messages", r"/v1/messages", ("model",), ("anthropic", "litellm")),
    _Address("chat", r"/(?:api|v2)/chat", ("model",)),  # Ollama and Cohere
    _Address("interactions", r"/interactions", ("model", "agent"), ("google-genai",), "google"),
    _Address(
        "generate_content", r"/(?P<model>[^/]+):(?:streamG|g)enerateContent", provider="google"
    ),
    _Address(
        "predict", r"/(?P<model>[^/]+):(?:streamR|r)awPredict", ("messages",), provider="google"
    ),
    _Address("converse", r"/model/(?P<model>.+)/converse(?:-stream)?", provider="aws"),
    _Address(
        "invoke_model",
        r"/model/(?P<model>.+)/invoke(?:-with-response-stream)?",
        _PROMPT_KEYS,
        ("bedrock",),
        "aws",
    ),
)
# The addresses that set an agent running elsewhere, each with the words for it in the gap.
_AGENTS = (
    _Address("a hosted agent", r"/threads/(?:[^/]+/)?runs(?:/.*)?", clients=("openai",)),
    _Address("a hosted agent", r"/agents/(?:sessions.*|.+/invocations)", clients=("openai",)),
    _Address("a live session", r"/(?:realtime/calls|live/sessions)(?:/.*)?", clients=("openai",)),
    _Address("a hosted agent", r"/v1/sessions(?:/[^/]+/events)?", clients=("anthropic",)),
    _Address("a hosted agent", r"/v1/deployments/[^/]+/run", clients=("anthropic",)),
    _Address("a hosted agent", r"/v1/conversations(?:/[^/]+)?", ("inputs",)),  # Mistral
    _Address("a hosted agent", r"/v1/agents/[^/]+/messages(?:/\w+)?", ("messages", "input")),
    _Address("a hosted agent", r"/v1/(?:chat-messages|workflows/run)", ("response_mode",)),  # Dify
    _Address("an agent's server", r"/runs(?:/stream|/wait)?", ("assistant_id",)),
    _Address("an agent's server", r"/threads/[^/]+/commands", ("method",)),  # LangGraph
    _Address("an agent's server", r"/run(?:_sse)?", ("new_message", "newMessage")),  # ADK
    _Address("an A2A server", r"/message:(?:send|stream)"),
    _Address("Vertex AI", r"/reasoningEngines/[^/]+:\w*[qQ]uery"),
    _Address("Dialogflow", r"/sessions/[^/]+:\w*[dD]etectIntent"),
    _Address("Bedrock", r"/agents/[^/]+/agentAliases/[^/]+/sessions/[^/]+/text"),
    _Address("Bedrock", r"/agents/[^/]+", ("foundationModel",)),
    _Address("Bedrock", r"/flows/.+/aliases/.+", ("inputs",)),
    _Address("Bedrock", r"/retrieveAndGenerate(?:Stream)?|/agenticRetrieveStream"),
    _Address("Bedrock", r"/runtimes/.+/invocations|/harnesses/invoke"),
)  # fmt: skip
# The addresses that use a model's tokens, but at which the model can call no tool.
_TOOLLESS = _Address("", r"/responses/compact|/decisions", ("model",), ("openai", "google-genai"))
_ANY_ADDRESS = re.compile(
    "|".join(f"(?:{a.path})$".replace("?P<model>", "") for a in (*_MODELS, *_AGENTS, _TOOLLESS))
)
"""All of the paths above, so that most other traffic is ruled out by one search."""
_A2A_METHOD = re.compile(r"(?:message|tasks)/(?:send|stream)\w*|Send(?:Streaming)?Message")


class Route(NamedTuple):
    """What an address says of the model call that is sent to it."""

    name: str
    is_certain: bool
    model: str | None = None
    provider: str | None = None
    is_other_work: bool = False
    """The address names what is no step of an agent, such as embedding or counting tokens."""
    ending: str | None = None
    """The end of the path that a provider defines. It is None at any other address."""


def is_known_address(path: str) -> bool:
    return _ANY_ADDRESS.search(path) is not None


def may_be_model_request(body: Json) -> bool:
    """Say whether a body could be a request to a model or an agent, wherever it goes."""
    return _has_prompt(body) or "jsonrpc" in body


def provider_at(host: str) -> str | None:
    return next((name for name, hosts in _HOSTS.items() if hosts.search(host)), None)


def route_of(host: str, path: str, body: Json, client: str | None) -> Route | None:
    """Return what the address says of a model call, or None if the request cannot be one."""
    provider = provider_at(host)
    for address in _MODELS:
        if found := address.match(path, body, client):
            model = unquote(found.groupdict().get("model") or "") or None
            # These two addresses also serve models that make embeddings, pictures and the like.
            is_other_work = address.name in ("predict", "invoke_model") and _names_other_work(
                found[0]
            )
            has_question = not address.keys or _has_prompt(body) or client in address.clients
            is_certain = has_question and not is_other_work
            provider = provider or address.provider
            return Route(address.name, is_certain, model, provider, is_other_work, found[0])
    if _has_prompt(body) and first(body, *_REPORT_KEYS) is None:
        ending = "/".join(path.split("/")[-2:])
        return Route(
            "chat", is_certain=False, provider=provider, is_other_work=_names_other_work(ending)
        )
    return None


def remote_agent(path: str, body: Json, client: str | None) -> str | None:
    """Say where an agent runs, if the request sets one running elsewhere."""
    for address in _AGENTS:
        if found := address.match(path, body, client):
            return f"{address.name} ({found[0]})"
    message = mapping(mapping(body.get("params")).get("message"))
    if _A2A_METHOD.fullmatch(label(body, "method") or "") and first(message, "parts", "content"):
        return "an A2A server"
    return "an AG-UI server" if body.keys() >= {"threadId", "runId", "messages"} else None


def toolless_model(path: str, body: Json, client: str | None) -> str | None:
    """Return the address of a request that uses tokens, but is no step of a conversation."""
    found = _TOOLLESS.match(path, body, client)
    return found[0] if found and (_has_prompt(body) or client in _TOOLLESS.clients) else None


def looks_generated(request: Json, reply: Any, *, is_stream: bool) -> bool:
    """Say whether a reply in no known form, from an unknown address, seems to be a model's."""
    if not _GENERATION_KEYS.isdisjoint(_keys_in(reply, depth=4)):
        return True
    names_a_model = "model" in request
    has_conversation = is_conversation(first(request, *_PROMPT_KEYS))
    if is_stream:
        return names_a_model or has_conversation
    return names_a_model and has_conversation and first(request, *_SETTINGS) is not None


def is_other_result(reply: Any) -> bool:
    """Recognise vectors and pictures, from a model whose name did not show its kind."""
    holders = (reply, *objects(first(reply, "data"))[:1])
    return any(first(holder, *_OTHER_RESULTS) is not None for holder in holders)


def _has_prompt(body: Json) -> bool:
    return any(body.get(key) for key in _PROMPT_KEYS)


def _names_other_work(path: str) -> bool:
    return _OTHER_WORK.search(path) is not None


def _keys_in(value: Any, depth: int) -> Iterator[str]:
    """Yield the keys that have values, in snake case. Of a list, only the ends are searched."""
    if isinstance(value, list) and depth:
        for item in value[:1] + value[-1:]:
            yield from _keys_in(item, depth - 1)
    elif isinstance(value, dict) and depth:
        for key, item in value.items():
            if item:
                yield snake_case(key)
                yield from _keys_in(item, depth - 1)
