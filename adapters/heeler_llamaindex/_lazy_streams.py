"""Streaming responses that call their model only when read, after their own span has closed.

The dispatcher gives such a call no parent. The call stack shows whose generator made it.
"""

import sys
import threading
from traceback import walk_stack
from types import AsyncGeneratorType, FrameType, GeneratorType
from typing import Any
from weakref import WeakValueDictionary

from llama_index.core.base.response.schema import AsyncStreamingResponse, StreamingResponse

from heeler_llamaindex._signals import Entered, Signal

_generators: WeakValueDictionary[str, Any] = WeakValueDictionary()
_lock = threading.Lock()


def note(span_id: str, result: Any) -> None:
    if isinstance(result, StreamingResponse | AsyncStreamingResponse) and _frame(
        result.response_gen
    ):
        with _lock:
            _generators[span_id] = result.response_gen


def is_unread(span_id: str) -> bool:
    return _frame(_generators.get(span_id)) is not None


def adopted(signal: Signal) -> Signal:
    """Put a call that a response's generator makes under the outermost span that returned it."""
    if not isinstance(signal, Entered) or signal.parent_id or not _generators:
        return signal
    with _lock:
        owners = {_frame(generator): span_id for span_id, generator in _generators.items()}
    frames = (frame for frame, _ in walk_stack(sys._getframe()))
    return signal._replace(parent_id=next(filter(None, map(owners.get, frames)), None))


def _frame(generator: Any) -> FrameType | None:
    """A generator has a frame until it is exhausted or closed."""
    if isinstance(generator, GeneratorType):
        return generator.gi_frame
    return generator.ag_frame if isinstance(generator, AsyncGeneratorType) else None
