"""What a report was made with, so that it can be made again."""

import platform
import re
import subprocess
from importlib import metadata

_FRAMEWORKS = (
    "anthropic", "langchain", "langchain-core", "langgraph", "langsmith", "llama-index-core",
    "openai", "openai-agents", "opentelemetry-sdk", "pydantic-ai-slim",
)  # fmt: skip
_GIT_STATUS = "git --no-optional-locks status --porcelain=v2 --branch --untracked-files=no"
_GIT_SECONDS = 10


def versions() -> dict[str, str]:
    """Of Heeler, Python, and the frameworks that are installed."""
    found = {"heeler": _version("heeler"), "python": platform.python_version()}
    found |= {package: _version(package) for package in _FRAMEWORKS}
    return {name: version for name, version in found.items() if version}


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def git_commit() -> str | None:
    """Return the working directory's commit, with ``-dirty`` if a tracked file differs from it."""
    try:
        status = subprocess.run(
            _GIT_STATUS.split(), capture_output=True, check=True, timeout=_GIT_SECONDS
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    if not (commit := re.search(rb"(?m)^# branch\.oid ([0-9a-f]+)$", status)):
        return None
    dirty = any(not line.startswith(b"#") for line in status.splitlines())
    return commit[1].decode() + ("-dirty" if dirty else "")
