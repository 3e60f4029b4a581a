"""Recording a reply that a client gives without sending a request.

LiteLLM may answer from its cache, a mock or a custom provider, and botocore from a ``Stubber``. The
agent acts on such a reply as on any other, so a trace without it would lack tool calls. Each is
recorded as an exchange with a server in this process. If a custom provider sends a model call of
its own, that one is recorded instead.
"""

from inspect import iscoroutine
from typing import Any

from heeler.plugin import Method, as_text, current_recorder, has_stand_in, snapshot
from heeler_http._calls import ModelCall
from heeler_http._destinations import content_of
from heeler_http._exchanges import Exchange, Library, Request, guard
from heeler_http._libraries import Wrap
from heeler_http._standing_in import check_unsent
from heeler_payloads.values import Json

_LITELLM_URL = "//litellm/chat/completions"
# Only these of LiteLLM's options are read, since the others include the API key.
_REQUEST_KEYS = ("input", "prompt", "system", "instructions", "tools", "functions")
_MODEL_CALL_TYPES = ("completion", "responses", "messages")
_STREAM_EXCHANGE = "_heeler_exchange"
_CACHED = (
    "a reply came from LiteLLM's cache, with the token counts of an earlier call; pass "
    "caching=False to measure usage"
)


def _litellm_request(log: Any, options: Json | None = None) -> Request:
    """Rebuild a request from ``log``, the ``Logging`` object that LiteLLM makes for each call."""
    if log is None or current_recorder(None, is_step=False) is None:
        return Request(_LITELLM_URL, None, is_in_process=True)
    options = options or log.optional_params
    body = {key: options[key] for key in _REQUEST_KEYS if options.get(key)}
    if body.keys().isdisjoint(("input", "prompt")):
        body["messages"] = log.messages
    content = content_of(as_text(body | {"model": log.model}))
    return Request(_LITELLM_URL, content, is_in_process=True)


def _observe_litellm(reply: Any, call: ModelCall) -> None:
    """Take a whole reply or a stream's chunk. None is the end of a stream."""
    if reply is None:
        call.take_end_of_stream()
        call.close()
        return
    value = snapshot(reply.model_dump(warnings=False))
    if value.get("object") == "chat.completion.chunk":
        call.take_piece(value)
    else:
        call.take_reply(value)


def _observe_cached(reply: Json, call: ModelCall) -> None:
    """Take a cached reply without its id and usage, which are those of an earlier call."""
    call.take_reply(snapshot(reply) | {"id": None, "usage": None})
    call.recorder.report("usage", _CACHED)


def _observe_botocore(response: tuple[Any, Json], call: ModelCall) -> None:
    head, reply = response
    call.take_head(head.status_code, "application/json")
    call.take_reply(snapshot(reply))


def _botocore_request(params: Json) -> Request:
    return Request(params["url"], content_of(params["body"]))


_LITELLM = Library(_litellm_request, _observe_litellm)
_LITELLM_CACHE = Library(_litellm_request, _observe_cached)
_BOTOCORE = Library(_botocore_request, _observe_botocore)


def _taken(exchange: Exchange, reply: Any) -> Any:
    """Record LiteLLM's reply or chunk and return it, unless a cassette must withhold it."""
    exchange.observe(reply)
    if has_stand_in() and hasattr(reply, "model_dump"):
        check_unsent(reply.model_dump(warnings=False))
    return reply


def _wrap_cache(original: Method) -> Method:
    def convert_cached_result(*args: Any, **options: Any) -> Any:
        reply = options.get("cached_result")
        if str(options.get("call_type")).endswith(_MODEL_CALL_TYPES) and isinstance(reply, dict):
            with guard():
                request = options["logging_obj"], options["kwargs"]
                Exchange(_LITELLM_CACHE, request, {}).observe(reply)
            if has_stand_in():
                check_unsent(reply)
        return original(*args, **options)

    return convert_cached_result


def _wrap_handler(original: Method) -> Method:
    """Wrap a mock or a custom provider's handler. Its reply may be awaited or streamed."""

    async def awaited(exchange: Exchange, reply: Any) -> Any:
        with exchange:
            return _taken(exchange, await reply)

    def answer(*args: Any, **kwargs: Any) -> Any:
        log = kwargs.get("logging") or kwargs.get("logging_obj")
        with Exchange(_LITELLM, (log,), {}) as exchange:
            reply = original(*args, **kwargs)
        if not exchange.has_call:
            return reply
        if getattr(log, "stream", False) and not hasattr(reply, "choices"):
            setattr(log, _STREAM_EXCHANGE, exchange)
            return reply
        return awaited(exchange, reply) if iscoroutine(reply) else _taken(exchange, reply)

    return answer


def _wrap_router(original: Method) -> Method:
    def custom_chat_llm_router(*args: Any, **kwargs: Any) -> Method:
        return _wrap_handler(original(*args, **kwargs))

    return custom_chat_llm_router


def _exchange_of(stream: Any) -> Exchange | None:
    """Return a stream's exchange, or None if it comes over HTTP and so is recorded already."""
    return getattr(stream.logging_obj, _STREAM_EXCHANGE, None)


def _wrap_next(original: Method) -> Method:
    def next_chunk(stream: Any) -> Any:
        if (exchange := _exchange_of(stream)) is None:
            return original(stream)
        with exchange:
            try:
                return _taken(exchange, original(stream))
            except StopIteration:
                exchange.observe(None)
                raise

    return next_chunk


def _wrap_anext(original: Method) -> Method:
    async def next_chunk(stream: Any) -> Any:
        if (exchange := _exchange_of(stream)) is None:
            return await original(stream)
        with exchange:
            try:
                return _taken(exchange, await original(stream))
            except StopAsyncIteration:
                exchange.observe(None)
                raise

    return next_chunk


def _notice_answered_event(event_name: str, event: Json, response: Any) -> None:
    """Record a reply that a ``before-call`` handler, such as a Stubber's, gave for Bedrock."""
    if response is not None and event_name.startswith("before-call.bedrock"):
        Exchange(_BOTOCORE, (event.get("params"),), {}).observe(response)
        if has_stand_in():
            check_unsent(response[1])


def _wrap_emit(original: Method) -> Method:
    def emit_until_response(emitter: Any, event_name: str, **event: Any) -> Any:
        handler, response = original(emitter, event_name, **event)
        _notice_answered_event(event_name, event, response)
        return handler, response

    return emit_until_response


def _wrap_async_emit(original: Method) -> Method:
    async def emit_until_response(emitter: Any, event_name: str, **event: Any) -> Any:
        handler, response = await original(emitter, event_name, **event)
        _notice_answered_event(event_name, event, response)
        return handler, response

    return emit_until_response


PATCHES: dict[str, dict[str, Wrap]] = {
    "litellm.main": {"mock_completion": _wrap_handler, "custom_chat_llm_router": _wrap_router},
    "litellm.responses.main": {"mock_responses_api_response": _wrap_handler},
    "litellm.litellm_core_utils.streaming_handler": {
        "CustomStreamWrapper.__next__": _wrap_next,
        "CustomStreamWrapper.__anext__": _wrap_anext,
    },
    "litellm.caching.caching_handler": {
        "LLMCachingHandler._convert_cached_result_to_model_response": _wrap_cache
    },
    "botocore.hooks": {"HierarchicalEmitter.emit_until_response": _wrap_emit},
    "aiobotocore.hooks": {"AioHierarchicalEmitter.emit_until_response": _wrap_async_emit},
}
"""By module, the functions and methods to patch."""
