"""How a hook lets a cassette or a mock stand in for a model or a tool.

Just before a tool runs or a request is sent, the hook asks for ``current_stand_in()``. If there is
one, the hook describes the call and hands over the function that would really make it. The stand-in
returns a recorded or mocked result, calls that function, or refuses with a ``HeelerError``.
The toolkit has the stand-ins. This module has only what hooks need.
"""

import gc
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Protocol, TypeVar

from heeler._capture import missed_steps, processes
from heeler._capture.generators import current_place
from heeler._errors import HeelerError

T = TypeVar("T")


@dataclass
class ToolUse:
    """A call to a tool or a retriever that is about to be made."""

    name: str
    """The name by which the model knows the tool, which its span has too."""
    arguments: Mapping[str, Any]
    """What the tool is given, without what the framework injects. A retriever has a ``query``."""
    _: KW_ONLY
    kind: Literal["tool", "retrieval"] = "tool"
    call_id: str | None = None
    function: Callable[..., Any] | None = None
    """The user's own function, for its defaults, its return type and what it calls."""
    context: Any = None
    """Any other data that decides the result, such as a person's answer. A replay must agree."""
    delegates: bool = False
    """The framework made this tool, and it only runs another agent. So a cassette lets it run."""
    runs_if_harmless: bool = False
    """It is the app's own code, and no tool. So a cassette lets it run if it can have no effect."""
    state: Mapping[str, Any] | None = None
    """The run's own objects by name, such as a context. A replay changes them as the tool did."""
    may_be_renamed: bool = False
    """A framework may have asked about this call under another name, as it does an MCP tool's."""
    from_plain: Callable[[Any], Any] | None = None
    """Gives a mock's result, or one that was read from a trace, the type that the caller needs."""


@dataclass
class ModelReply:
    """A response as JSON data, in a form that the hook chooses and can make a response of again."""

    status: int
    content: Any
    """None is a mock's failure, for which the hook writes the provider's usual error."""
    is_from_a_model: bool = True
    """False if an uncertain request has turned out to be other traffic."""
    source: Literal["replayed", "mocked"] | None = None
    """Set by the stand-in, for the attribute ``STAND_IN``. None is the model's own reply."""


@dataclass(kw_only=True)
class ModelRequest:
    """A request to a model that is about to be sent."""

    address: str
    """The part of the URL that says what is asked. It has no host, and no query."""
    body: Any
    """The content as JSON data, with call ids and the order of parallel results evened out."""
    is_certain: bool = True
    """False if only the reply can show that a model is at the address."""
    is_step: bool = True
    """False for other work, such as embedding."""
    tools_offered: Sequence[str] = ()
    forced_tool: str | None = None
    """The one tool that the request obliges the model to call, as for structured output."""
    hosted_tools: Sequence[str] = ()
    """The tools that the provider would run itself."""
    tools_asked_in: Callable[[ModelReply], Iterable[str]] = lambda reply: ()
    """Names the tools that a reply asks the caller to run."""
    cut_off: Callable[[ModelReply], ModelReply] | None = None
    """Returns a reply as it would be if the model had run out of tokens halfway."""


class StandIn(Protocol):
    """The cassettes and mocks that the running code is inside."""

    is_replaying: bool
    needs_no_trace: bool  # it only replays, and no capture is open, so spans may be left out

    def run_tool(self, use: ToolUse, run: Callable[[], T]) -> T:
        """Return or raise what the tool does. Call this inside the tool's span."""

    async def arun_tool(self, use: ToolUse, run: Callable[[], Awaitable[T]]) -> T: ...

    def call_model(self, request: ModelRequest, send: Callable[[], ModelReply]) -> ModelReply:
        """Return the reply. ``send`` reads all of it, since it may ask for an unsafe tool."""

    async def acall_model(
        self, request: ModelRequest, send: Callable[[], Awaitable[ModelReply]]
    ) -> ModelReply: ...

    def cover(self, tools: Iterable[str], *, is_certain: bool = True, runs: bool = True) -> None:
        """Promise that a call to one of these tools goes through ``run_tool``, if it ``runs``.

        A reply that asks for any other is withheld. One for structured output runs nothing.
        It is not certain for tool objects in a hand-written loop, which may call their functions.
        """

    def require_same(self, what: str, recorded: Any, live: Any) -> None:
        """Make it a miss if JSON data that a replayed tool got as it ran is different now."""

    def covers(self, tool: str) -> bool:
        """Say whether a tool is covered or marked, for a hook that only sees it start."""

    def cannot_stand_in(self, name: str, advice: str, *, is_tool: bool = True) -> None:
        """Ask before a tool or a model that the hook cannot replace. It raises if it must not run.

        ``name`` is what ``live_tools`` would list, and ``advice`` says what to change.
        """


def current_stand_in() -> StandIn | None:
    """Return the stand-in of the running code, or of the code that handed it its work.

    Work that outlives its block keeps the stand-in, so that it does not go live when a run times
    out. A child process has none, so this raises there if the parent is replaying.
    """
    stand_in = _find_stand_in()
    if stand_in is None and processes.parent_is_replaying():
        processes.note_step()
        raise HeelerError("the parent process is replaying a cassette, which this one cannot use")
    return stand_in


def has_stand_in() -> bool:
    """Say whether ``current_stand_in`` would return one or raise. Any traffic may ask this."""
    return _find_stand_in() is not None or processes.parent_is_replaying()


def _find_stand_in() -> StandIn | None:
    own = [place.recording] if (place := current_place()) else []
    ended = None
    for recording in sorted((*own, *missed_steps.open_askers()), key=lambda r: r.is_process_wide):
        stand_in: StandIn | None = recording.stand_in
        if stand_in and recording.listening(None):
            return stand_in
        ended = ended or stand_in
    return ended


def instances_of(kind: type[T]) -> list[T]:
    """Find a class's live instances, such as the tools that were made before a hook was there."""
    classes = [kind]
    for known in classes:  # the list grows, to reach the subclasses of subclasses
        classes += type.__subclasses__(known)
    wanted = set(classes)
    return [found for found in gc.get_objects() if type(found) in wanted]
