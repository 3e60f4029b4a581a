"""The one module through which the monitor uses what is not public in the core and the toolkit.

The monitor is released with them, so these names need no promise to anyone else. They are listed in
``internals.pyi``. Each is imported on first use, so that ``@watched`` loads little into an agent.
"""

from heeler._lazy import lazy_names

__getattr__, __dir__, __all__ = lazy_names(__name__)
