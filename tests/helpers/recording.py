"""Keeping the traces of the conformance runs in fixtures/, when `nox -s record` asks for that."""

import gzip
import os
import re
import sys
import sysconfig

from heeler._schema.stored import to_line
from helpers.traces import ROOT


def keep(trace, hook, scenario):
    if os.environ.get("HEELER_RECORD"):
        adapter = "openai" if hook == "openai-agents" else hook.replace("-", "_")
        path = ROOT / "fixtures" / adapter / "captured" / f"{hook}.{scenario.name}.json.gz"
        path.parent.mkdir(parents=True, exist_ok=True)
        line = to_line(trace)
        folders = sysconfig.get_path("purelib") + "/", sys.prefix, sys.base_prefix, str(ROOT)
        for folder in folders:  # they show in stack traces
            line = line.replace(folder.encode(), b"")
        line = re.sub(rb"127\.0\.0\.1:\d+", b"model.example", line)  # and this in errors
        path.write_bytes(gzip.compress(line, mtime=0))
