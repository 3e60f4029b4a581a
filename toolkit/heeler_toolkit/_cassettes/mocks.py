"""Mocks, which give a tool a result, an error or a delay, or make a model call fail.

A mock that silently does nothing lets the real tool run, and lets a test pass that tested nothing.
So a name that the agent does not have is an error, and so is a model call that never came.
"""

import gc
import inspect
import threading
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass
from difflib import get_close_matches
from functools import partial
from typing import Annotated, Any

from msgspec import UNSET

from heeler._capture.capture import Capture
from heeler._capture.recorder import snapshot
from heeler._capture.standing_in import ModelReply
from heeler._errors import BadArgumentError, HeelerError, unknown
from heeler._json import dumps
from heeler._scorers import parameters
from heeler._scorers.matchers import expectation, resembles
from heeler._text import counted
from heeler_toolkit._cassettes import coverage, errors, signatures, steps
from heeler_toolkit._cassettes.blocks import Block
from heeler_toolkit._cassettes.calls import ANY_RETRIEVER, ModelCall, ToolCall

_Positive = Annotated[int, parameters.positive_count]
_LIKE_A_TYPO = 0.8


def _when(value: Any) -> Any:
    return expectation(parameters.mapping(value))


def _error(value: Any) -> Any:
    is_a_class = isinstance(value, type) and issubclass(value, Exception)
    return value if is_a_class or isinstance(value, Exception) else parameters.text(value)


def _status(value: Any) -> int:
    if not 400 <= parameters.count(value) <= 599:
        raise parameters.wrong("an HTTP status from 400 to 599", value)
    return int(value)


@dataclass
class ToolMock:
    """What stands in for a tool. Each run gets a ``block`` of its own."""

    tool: parameters.Text
    _: KW_ONLY
    when: Annotated[Mapping[str, Any], _when] | None = None
    returns: Any = UNSET
    raises: Annotated[Exception | type[Exception] | str, _error] | None = None
    delay: parameters.Amount = 0
    times: _Positive | None = None

    def __post_init__(self) -> None:
        parameters.check_fields(self, "mock")
        if self.returns is not UNSET and self.raises is not None:
            raise BadArgumentError("mock: raises: give returns or raises, not both", "raises")
        if self.returns is UNSET and self.raises is None and not self.delay:
            problem = "give returns, raises or delay, or the mock would do nothing"
            raise BadArgumentError(f"mock: returns: {problem}", "returns")
        if isinstance(self.returns, Exception) or inspect.isroutine(self.returns):
            problem = "give the result itself; use raises for an error, and when to pick the calls"
            raise BadArgumentError(f"mock: returns: {problem}", "returns")

    def block(self) -> Block:
        return _ToolMockBlock(self)


@dataclass(kw_only=True)
class ModelMock:
    """How model calls are to fail."""

    status: Annotated[int, _status] | None = None
    cut_off: bool = False
    call: _Positive | None = None
    times: _Positive | None = None

    def __post_init__(self) -> None:
        parameters.check_fields(self, "mock_model")
        if (self.status is None) != self.cut_off:
            raise BadArgumentError("mock_model: status: give one of status and cut_off", "status")

    def block(self) -> Block:
        return _ModelMockBlock(self)


def mock(
    tool: str,
    *,
    when: Mapping[str, Any] | None = None,
    returns: Any = UNSET,
    raises: Exception | type[Exception] | str | None = None,
    delay: float = 0,
    times: int | None = None,
) -> Block:
    """Stand in for a tool inside a ``with`` block. The name "retriever" means every retriever.

    The tool ``returns`` a value or ``raises`` an error, after ``delay`` seconds. With only a delay,
    the call then goes on as usual. The mock takes the calls whose arguments include ``when``, and
    only the first ``times`` of them. Other calls go to the cassette, or else to the real tool.
    """
    options = ToolMock(tool, when=when, returns=returns, raises=raises, delay=delay, times=times)
    return options.block()


def mock_model(
    *,
    status: int | None = None,
    cut_off: bool = False,
    call: int | None = None,
    times: int | None = None,
) -> Block:
    """Make model calls fail in a ``with`` block, with an HTTP ``status`` or a reply ``cut_off``.

    ``call`` picks one model call, counted from 1, with all the client's retries of it. ``times``
    limits the failures, so that a later attempt succeeds.
    """
    return ModelMock(status=status, cut_off=cut_off, call=call, times=times).block()


def mock_of(block: object) -> ToolMock | ModelMock | None:
    """Return the mock that a block was made from, so that each run of a case can have its own."""
    return block._mock if isinstance(block, _ToolMockBlock | _ModelMockBlock) else None


def tools_passed_over(blocks: Iterable[Block]) -> list[str]:
    """If none of a run's mocks took a call, name the tools whose calls their ``when`` left out."""
    mocks = [block for block in blocks if isinstance(block, _MockBlock)]
    if any(mock._uses for mock in mocks):
        return []
    of_tools = (mock for mock in mocks if isinstance(mock, _ToolMockBlock))
    return sorted({mock._mock.tool for mock in of_tools if mock._was_called})


class _MockBlock(Block):
    is_mock = True

    def __init__(self, times: int | None) -> None:
        super().__init__()
        self._times = times
        self._uses = 0
        self._lock = threading.Lock()

    def _use(self) -> bool:
        """Count one use, unless the mock is used up."""
        with self._lock:
            has_uses_left = self._times is None or self._uses < self._times
            self._uses += has_uses_left
        return has_uses_left

    def _refuse_if_failed(self) -> None:
        if self.problem:
            self.refuse(str(self.problem))


class _ToolMockBlock(_MockBlock):
    def __init__(self, mock: ToolMock) -> None:
        super().__init__(mock.times)
        self._mock = mock
        self._offered: set[str] = set()
        self._seen: set[str] = set()
        """The tools that were offered to a model, or called."""
        self._was_called = False
        self._has_a_look_alike = False
        """The agent called a tool with nearly the mock's name, while some agent has the mock's."""

    def cares_about(self, tool: str) -> bool:
        return tool == self._mock.tool

    def take_model(self, call: ModelCall) -> None:
        self._refuse_if_failed()
        self._offered.update(call.request.tools_offered)
        self._seen.update(call.request.tools_offered)
        if self._mock.tool in call.request.hosted_tools:
            self.refuse(
                f"the mock for {self._mock.tool} cannot be used: the provider runs that tool"
            )

    def take_tool(self, call: ToolCall) -> None:
        self._refuse_if_failed()
        self._seen.update(call.names)
        if self._mock.tool not in call.names:
            self._stop_if_meant(call)
            return
        self._was_called = True
        if not self.is_open:
            self.refuse(f"{call.use.name} was called after its mock's block had ended")
        if self._applies_to(call) and self._use():
            call.delay += self._mock.delay
            if self._mock.raises is not None or self._mock.returns is not UNSET:
                steps.mark(call.span, "mocked")
                call.answer = partial(self._result, call)

    def take_unreplaceable(
        self, name: str, advice: str, *, is_tool: bool, inside: ToolCall | None
    ) -> None:
        if is_tool and name == self._mock.tool:
            self.refuse(
                f"the tool {name} was stopped before it could run, since its mock cannot stand in "
                f"for it; {advice}"
            )

    def finish(self, captured: Capture) -> None:
        tool = self._mock.tool
        if tool in self.output_tools and not self._was_called:
            raise HeelerError(
                f"the mock for {tool} cannot be used: that tool runs nothing, and only carries the "
                "model's answer. Mock a tool that the answer depends on, or use mock_model"
            )
        if (self._has_a_look_alike and tool not in self._seen) or not self._exists():
            raise HeelerError(self._no_such_tool())

    def _applies_to(self, call: ToolCall) -> bool:
        when = self._mock.when or {}
        arguments = call.defaults | call.arguments
        known = signatures.parameters_of(call.use.function)
        for name in when.keys() - arguments.keys():
            # A server's tool has no function to ask, and the call may have left an argument out.
            is_wrong = name not in known if known is not None else _is_near(name, arguments, when)
            if is_wrong:
                problem = unknown("argument", name, known or arguments)
                self.refuse(f"the mock for {call.use.name}: {problem}")
        return resembles(dict(when), arguments)

    def _result(self, call: ToolCall) -> Any:
        raises = self._mock.raises
        if raises is not None:
            raise errors.error_for_mock(raises)
        returns = self._mock.returns
        is_plain = snapshot(returns) == returns  # the agent may change it, and other runs share it
        return signatures.as_result_of(call.use, deepcopy(returns) if is_plain else returns)

    def _stop_if_meant(self, call: ToolCall) -> None:
        """Stop a tool whose name the mock has misspelt, rather than complain once it has run.

        If another agent has the mock's tool, this run may still reach it, so the verdict waits.
        It does not wait if the very function that the mock names is about to run.
        """
        tool = self._mock.tool
        function = getattr(call.use.function, "__name__", "")
        if not get_close_matches(tool, [call.use.name, function], cutoff=_LIKE_A_TYPO):
            # A sub-agent that is yet to be built may have the tool, so its function counts too.
            is_part = call.use.name.casefold() in tool.casefold()  # as refund is of issue_refund
            if is_part and not (self._exists() or coverage.has_unmarked_function(tool)):
                self.refuse(self._no_such_tool())
            return
        is_renamed = function == tool and tool not in self._seen
        if is_renamed or not self._exists():
            self.refuse(self._no_such_tool())
        self._has_a_look_alike |= call.use.name in self._offered

    def _exists(self) -> bool:
        """Say whether there is such a tool. A sub-agent that was never reached may have it."""
        tool = self._mock.tool
        # A server's own name for a tool is covered too, though the agent has it with a prefix.
        has_a_prefix = any(name.endswith(tool) for name in self._seen)
        is_covered = tool in self.covered or tool in coverage.covered_earlier()
        if tool in self._seen or (is_covered and not has_a_prefix):
            return True
        gc.collect()  # or an earlier agent's tools would count
        return coverage.is_marked(tool) or coverage.is_defined(tool)

    def _no_such_tool(self) -> str:
        known = (self._seen | self.covered) - {ANY_RETRIEVER, self._mock.tool}
        problem = unknown("tool", self._mock.tool, known)
        return f"a mock is for a tool that the agent does not have: {problem}"


def _is_near(name: str, arguments: Mapping[str, Any], when: Mapping[str, Any]) -> bool:
    """Say whether a name in ``when`` looks like a slip for one of the call's other arguments."""
    others = [other.removesuffix("_id") for other in arguments if other not in when]
    return bool(get_close_matches(name.removesuffix("_id"), others, cutoff=_LIKE_A_TYPO))


class _ModelMockBlock(_MockBlock):
    def __init__(self, mock: ModelMock) -> None:
        super().__init__(mock.times)
        self._mock = mock
        self._calls = 0
        self._failed: dict[bytes, int] = {}
        """The number of the call for each request that failed, since a client sends it again."""

    def take_model(self, call: ModelCall) -> None:
        request = call.request
        # Only the agent's own calls can be cut off, and a simulated user's are none of them.
        if not (self.is_open and request.is_step and request.is_certain and request.cut_off):
            return
        key = dumps([request.address, request.body])
        with self._lock:
            if (number := self._failed.pop(key, None)) is None:
                number = self._calls = self._calls + 1
        call.on_end.append(partial(self._note_failure, call, key, number))
        if self._mock.call not in (None, number) or not self._use():
            return
        if self._mock.status is not None:
            call.answer = partial(ModelReply, self._mock.status, None, source="mocked")
        else:
            call.on_end.append(partial(_cut_off, call))

    def _note_failure(self, call: ModelCall, key: bytes, number: int) -> None:
        if call.result is None or call.result.status >= 400:
            self._failed[key] = number

    def finish(self, captured: Capture) -> None:
        if not self._uses:
            which = "any model call" if self._mock.call is None else f"model call {self._mock.call}"
            raise HeelerError(
                f"a mock was to make {which} fail, but the run made "
                f"{counted(self._calls, 'model call')} over HTTP"
            )


def _cut_off(call: ModelCall) -> None:
    if call.result is not None and call.result.status < 400 and call.request.cut_off:
        call.result = call.request.cut_off(call.result)
        call.result.source = "mocked"
