"""What Heeler's own adapters use to read other tools' suites, and the YAML of a mapping.

These adapters are released with the toolkit, so the names here are promised to nobody else.
"""

from heeler._scorers.parameters import Share, Text, Texts
from heeler_toolkit._suites.derived import (
    AnyArgumentIncludes,
    DerivedScorer,
    PositiveCount,
    TranslatedRegex,
)
from heeler_toolkit._suites.yaml_files import YamlMap, read_yaml

__all__ = [
    "AnyArgumentIncludes",
    "DerivedScorer",
    "PositiveCount",
    "Share",
    "Text",
    "Texts",
    "TranslatedRegex",
    "YamlMap",
    "read_yaml",
]
