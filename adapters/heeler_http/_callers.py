"""Which client is sending a request, as the call stack shows it.

Headers cannot say: frameworks replace the user agent, and only some clients number their attempts.
"""

import sys
from types import FrameType
from typing import NamedTuple

from heeler.plugin import Recorder, current_recorder

ANY_CLIENT = "http"

_HOOK_OF_PACKAGE = {
    "openai": "openai",
    "anthropic": "anthropic",
    "google.genai": "google-genai",
    "botocore": "bedrock",
    "aiobotocore": "bedrock",
    "litellm": "litellm",
}
_HTTP_PACKAGES = {
    "aiohttp",
    "heeler_http",
    "http",
    "httpx",
    "httpx2",
    "requests",
    "urllib",
    "urllib3",
}


class Caller(NamedTuple):
    hooks: list[str]
    """The hooks that the request belongs to, that of the nearest client first."""
    client: str | None
    """The hook of the client that made the request. None if a tool that a client runs made it."""
    entry: FrameType | None
    """The frame in which the agent's code entered the client.

    A request that is sent again from within the same frame is the client's own retry.
    """

    def recorder(self, *, is_step: bool = True) -> Recorder | None:
        """Return the recorder of the first of the hooks that a capture wants."""
        recorders = (current_recorder(hook, is_step=is_step) for hook in self.hooks)
        return next(filter(None, recorders), None)


def find_caller() -> Caller:
    """Find the client by walking the stack outwards from the request.

    The frames are usually an HTTP library's, then a client's, and then the agent's own. Code under
    ``site-packages`` is taken for a library, and any other outside the standard library for the
    agent's.
    """
    hooks: dict[str, None] = {}  # an ordered set
    client = entry = None
    unknown_client = None  # the nearest installed package that has no hook
    has_met_agent = False
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        package = _package_of(frame)
        if hook := _HOOK_OF_PACKAGE.get(package):
            hooks[hook] = None
            if not has_met_agent:
                client = client or hook
                entry = frame
        elif package in _HTTP_PACKAGES:
            if not (client or unknown_client or has_met_agent):
                entry = frame
        elif "-packages" not in frame.f_code.co_filename:
            if package not in sys.stdlib_module_names:
                has_met_agent = True
        elif not (client or has_met_agent) and unknown_client in (None, package):
            unknown_client = package
            entry = frame
        frame = frame.f_back
    return Caller([*hooks, ANY_CLIENT], client, entry)


def sending_package() -> str | None:
    """Name the package that has called the HTTP library, whether or not it has a hook."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        package = _package_of(frame)
        if package not in _HTTP_PACKAGES and package not in sys.stdlib_module_names:
            return package
        frame = frame.f_back
    return None


def _package_of(frame: FrameType) -> str:
    module = str(frame.f_globals.get("__name__"))
    return "google.genai" if module.startswith("google.genai.") else module.partition(".")[0]
