"""The examples in docs/integrations.md, which run where their frameworks are installed."""

import re

from helpers import ROOT


def example_with(word):
    page = (ROOT / "docs/integrations.md").read_text("utf-8")
    [text] = [block for block in re.findall(r"(?ms)^```py\n(.*?)^```", page) if word in block]
    return text
