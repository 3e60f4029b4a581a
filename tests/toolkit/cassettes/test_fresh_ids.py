"""UUIDs that a script made before its first cassette."""

import subprocess
import sys

SCRIPT = """
import sys, uuid
from uuid import uuid4

SESSION = str(uuid.uuid4())
CONFIG = {"thread": f"t-{uuid4().hex[:8]}", "shop": "3f2b8c1e-5d4a-4e6f-9a7b-0c1d2e3f4a5b"}
ORDER = sys.argv[1]

def main():
    request: uuid.UUID = uuid4()
    from heeler_toolkit._cassettes.fresh_ids import is_fresh, watch_uuids
    watch_uuids()
    print(*map(is_fresh, [SESSION, CONFIG["thread"][2:], str(request), CONFIG["shop"], ORDER]))

main()
"""


def test_only_those_that_the_source_generates_are_fresh(tmp_path):
    script = tmp_path / "agent.py"
    script.write_text(SCRIPT)
    command = [sys.executable, script, "4f2b8c1e-5d4a-4e6f-9a7b-0c1d2e3f4a5b"]
    assert subprocess.check_output(command, text=True).split() == ["True"] * 3 + ["False"] * 2
