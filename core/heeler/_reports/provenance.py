"""What a report was made with, so that it can be made again."""

import platform
import re
import subprocess
from contextlib import suppress
from importlib import metadata

from heeler._registry import entry_points

_GIT_STATUS = "git --no-optional-locks status --porcelain=v2 --branch --untracked-files=no"
_GIT_SECONDS = 10


def versions() -> dict[str, str]:
    """Of Heeler, Python, and what is installed of the extras that have a hook."""
    found, packages = {"python": platform.python_version()}, []
    with suppress(metadata.PackageNotFoundError):
        found = {"heeler": metadata.version("heeler"), **found}
        for requirement in metadata.requires("heeler") or ():
            match = re.match(r"""([\w.-]+).*extra == ['"]([\w-]+)""", requirement)
            if match and match[2] in entry_points("hooks"):
                packages.append(match[1])
    for package in sorted(set(packages)):
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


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
