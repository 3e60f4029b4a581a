"""Any OpenAI-compatible endpoint as a judge. This module imports without the client.

A suite can write an endpoint into the model's name, so the environment's credentials go only to
the environment's endpoint.
"""

import os
import re
from typing import TYPE_CHECKING, Any, TypeVar

from heeler.plugin import ModelError, Prompt, Reply, ReplyType, Usage, as_text, parse_json
from heeler_payloads import read_usage
from heeler_payloads.values import mapping, objects

if TYPE_CHECKING:
    from openai import OpenAI

T = TypeVar("T")

_OPENAI_URL = "https://api.openai.com/v1"
_NO_KEY = "no-key"  # the client insists on one, and local servers ignore it
_PLAIN_HEADERS = (
    "host", "accept", "accept-encoding", "content-type", "content-length", "user-agent",
    "x-stainless-raw-response",
)  # fmt: skip


class OpenAIModel:
    """A model behind the Chat Completions API: OpenAI, Ollama, llama.cpp, vLLM and others.

    ``name`` may end in ``@`` and the ``base_url``. Such an endpoint is sent ``api_key``, and never
    OPENAI_API_KEY, unless it is the one in OPENAI_BASE_URL.
    """

    def __init__(self, name: str, *, base_url: str | None = None, api_key: str | None = None):
        self.name, *url_in_name = re.split(r"@(?=https?://)", name, maxsplit=1)
        has_host_and_port = re.search(r"@[\w.-]+:\d", self.name)
        if not self.name or "://" in self.name or has_host_and_port:
            raise ModelError("write a model and its endpoint as NAME@http://HOST:PORT/v1")
        self._base_url = base_url or next(iter(url_in_name), None)
        self._api_key = api_key
        self._takes_schemas = True

    @property
    def identity(self) -> str:
        return f"openai:{self.name}@{self._endpoint}"

    def ask(self, prompt: Prompt, reply_type: ReplyType[T], *, timeout: float) -> Reply[T]:
        try:
            import openai
        except ImportError:
            advice = 'install the `llm-judge` extra (in a clone: pip install ".[llm-judge]")'
            raise ModelError(f"openai is missing; {advice}") from None

        request = self._request(prompt, reply_type.schema)
        try:
            with self._client(timeout) as client:
                body = client.chat.completions.with_raw_response.create(**request).text
        except openai.APITimeoutError:
            raise ModelError(f"no reply within {timeout:g} s", retry=True) from None
        except openai.APIConnectionError as error:
            problem = f"{error.request.url.host} cannot be reached: {error.__cause__}"
            raise ModelError(self._without_key(problem), retry=True) from None
        except openai.APIStatusError as error:
            raise self._http_error(error.status_code, error.body, error.response.headers) from None
        return _read_verdict(body, reply_type)

    def __repr__(self) -> str:
        return f"OpenAIModel({self.name!r})"

    @property
    def _endpoint(self) -> str:
        return (self._base_url or _environment_endpoint()).rstrip("/")

    @property
    def _key(self) -> str | None:
        if self._api_key or self._endpoint != _environment_endpoint():
            return self._api_key or None
        return os.environ.get("OPENAI_API_KEY")

    def _request(self, prompt: Prompt, schema: dict[str, Any]) -> dict[str, Any]:
        messages = [
            {"role": "system", "content": prompt.instructions},
            {"role": "user", "content": prompt.data},
        ]
        request: dict[str, Any] = {"model": self.name, "messages": messages}
        if prompt.temperature is not None:
            request["temperature"] = prompt.temperature
        if self._takes_schemas:
            strict = {"name": "verdict", "strict": True, "schema": schema}
            request["response_format"] = {"type": "json_schema", "json_schema": strict}
        return request

    def _client(self, timeout: float) -> "OpenAI":
        import openai

        if self._endpoint == _OPENAI_URL and not self._key:
            raise ModelError("OPENAI_API_KEY is not set")
        hooks = (
            [] if self._endpoint == _environment_endpoint() else [self._drop_environment_headers]
        )
        return openai.OpenAI(
            base_url=self._endpoint,
            api_key=self._key or _NO_KEY,
            timeout=timeout,
            max_retries=0,
            http_client=openai.DefaultHttpxClient(
                event_hooks={"request": hooks}, follow_redirects=False
            ),
        )

    def _drop_environment_headers(self, request: Any) -> None:
        """Remove what the client adds from the environment: organisation, project and headers."""
        for name in [name for name in request.headers if name not in _PLAIN_HEADERS]:
            del request.headers[name]
        if self._api_key:
            request.headers["authorization"] = f"Bearer {self._api_key}"

    def _http_error(self, status: int, body: Any, headers: Any) -> ModelError:
        text = self._without_key(as_text(body or ""))
        error = ModelError.from_http(status, parse_json(text), headers)
        about_schema = "response_format" in text or "json_schema" in text
        if status in (400, 422) and about_schema and self._takes_schemas:
            self._takes_schemas = False  # the prompt describes the reply too
            error.retry = True
            error.wait = 0
        return error

    def _without_key(self, text: str) -> str:
        key = (self._key or "").strip()
        # A short key is a placeholder, which may also occur in ordinary words.
        return text.replace(key, "[masked]") if len(key) >= 8 else text


def _environment_endpoint() -> str:
    return (os.environ.get("OPENAI_BASE_URL") or _OPENAI_URL).rstrip("/")


def _read_verdict(body: str, reply_type: ReplyType[T]) -> Reply[T]:
    completion = mapping(parse_json(body))
    usage = read_usage(completion.get("usage")) or Usage()
    choice = next(iter(objects(completion.get("choices"))), {})
    if (ending := choice.get("finish_reason")) in ("length", "content_filter"):
        raise ModelError(f"the reply was cut short ({ending})", retry=True, wait=0, usage=usage)
    message = mapping(choice.get("message"))
    if not isinstance(content := message.get("content"), str):
        text = as_text(message.get("refusal") or body)
        raise ModelError(f"a reply with no verdict: {text[:200]}", retry=True, usage=usage)
    return reply_type.read(content, usage)
