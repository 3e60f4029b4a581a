"""Settings from the ``[tool.heeler]`` table of the nearest pyproject.toml."""

from pathlib import Path
from typing import NamedTuple

from heeler._errors import HeelerError, unknown


class Config(NamedTuple):
    root: Path
    suite: list[Path]
    plugins: list[str]


def read_config() -> Config:
    import tomllib

    here = Path.cwd()
    root = next((d for d in (here, *here.parents) if (d / "pyproject.toml").is_file()), None)
    if root is None:
        return Config(here, [], [])
    path = root / "pyproject.toml"
    try:
        table = tomllib.loads(path.read_text("utf-8-sig")).get("tool", {})
    except (OSError, ValueError) as error:
        raise HeelerError(f"{path}: {error}") from None
    table = table.get("heeler", {}) if isinstance(table, dict) else {}
    if not isinstance(table, dict):
        raise HeelerError(f"{path}: tool.heeler must be a table")

    settings: dict[str, list[str]] = {"suite": [], "plugins": []}
    for key, value in table.items():
        if key not in settings:
            raise HeelerError(f"{path}: [tool.heeler]: {unknown('key', key, settings)}")
        settings[key] = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in settings[key]):
            raise HeelerError(f"{path}: [tool.heeler]: {key} must be text or a list of texts")
    base = Path() if root == here else root
    return Config(root, [base / suite for suite in settings["suite"]], settings["plugins"])
