"""Letting cassettes and mocks stand in for LlamaIndex's tools and retrievers.

LlamaIndex has no hook that comes before a tool runs, so its classes are patched. `tools` and
`engines` say which methods do the real work, and `wrapping` sends their calls to the stand-in.
`effects` keeps and repeats what a tool does through its workflow's context, and `keys` lets a model
start with no key.
"""

from functools import cache

from heeler_llamaindex._replay import effects, engines, keys, tools


@cache
def install() -> None:
    effects.install()
    engines.install()
    keys.install()
    tools.install()
