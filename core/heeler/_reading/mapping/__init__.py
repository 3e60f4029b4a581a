"""Reading an application's own log, as a YAML file of JMESPath expressions describes it.

``language`` reads that file, ``facts`` applies it to a record, and ``runs`` makes a run of facts.
"""

from importlib.util import find_spec

from heeler._errors import HeelerError, how_to_install

if find_spec("jmespath") is None:
    raise HeelerError(f"to read a log through a mapping, {how_to_install('map')}")

from heeler._reading.mapping.converter import MappedConverter

__all__ = ["MappedConverter"]
