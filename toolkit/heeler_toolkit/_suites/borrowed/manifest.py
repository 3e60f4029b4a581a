"""AgentEval's manifest.yaml: a list of scenario files. Its other keys are notes for people."""

from pathlib import Path

from heeler._errors import HeelerError
from heeler._yaml import LocatedMap, read_yaml

_DATA = (".yaml", ".yml", ".json")


def listed_by(path: Path) -> list[Path] | None:
    """Return the files that a manifest lists, or None if this is no manifest."""
    if not path.name.endswith(("manifest.yaml", "manifest.yml")):
        return None
    match read_yaml(path):
        case [LocatedMap() as manifest] if "scenarios" in manifest:
            entries, where = manifest["scenarios"], f"{path}:{manifest.lines['scenarios']}"
        case _:
            return None
    if not isinstance(entries, list) or not entries:
        raise HeelerError(f"{where}: scenarios: expected a list of one file or more")
    files = []
    for number, entry in enumerate(entries, 1):
        name = entry.get("file") if isinstance(entry, dict) else entry
        # A Python file is refused, since data never names code to run.
        if not isinstance(name, str) or not name.lower().endswith(_DATA):
            raise HeelerError(f"{where}: scenarios: entry {number} names no YAML or JSON file")
        if not (file := path.parent / name).is_file():
            raise HeelerError(f"{where}: scenarios: there is no file {file}")
        files.append(file)
    return files
