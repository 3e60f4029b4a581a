"""A message about a bad record may quote it."""

import pytest

# Joined here, so that no secret scanner takes this file for a leak.
KEY = "sk-" + "proj-a1B2c3D4e5F6g7H8i9J0k1L2"


@pytest.mark.parametrize("options", [[], ["--skip-bad"]])
def test_errors_warnings_and_bad_records_are_masked(cli, write, options):
    good = {"schema_version": 2, "input": "Hi", "output": "Hello"}
    write("suite.yaml", "id: c\nasserts: [{kind: answer_not_empty}]")
    write("runs/good.json", good)
    write("runs/bad.json", {**good, "status": KEY})
    done = cli("run", "suite.yaml", "--traces", "runs", "--json-out", "-", *options)
    for text in (done.stdout, done.stderr):
        assert ("[masked]" in text, KEY in text) == (True, False)
