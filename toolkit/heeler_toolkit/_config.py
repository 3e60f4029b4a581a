"""Settings from the ``[tool.heeler]`` table of the nearest pyproject.toml."""

from pathlib import Path
from typing import Any, NamedTuple

from heeler._errors import HeelerError, unknown

_PATHS = ("baseline", "save_traces")
_NUMBERS = (
    "timeout",
    "tolerance",
    "alpha",
    "max_token_growth",
    "max_cost_growth",
    "max_latency_growth",
)
_DEFAULTS: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("agent", "judge_model", "keep", *_PATHS), (str, "text")),
    **dict.fromkeys(("runs", "concurrency"), (int, "a whole number")),
    **dict.fromkeys(_NUMBERS, (int | float, "a number")),
}


class Config(NamedTuple):
    root: Path
    suite: list[Path]
    plugins: list[str]
    defaults: dict[str, Any]
    """For the options of ``run``, ``baseline`` and ``check``."""
    judge_model: str | None = None
    watch: Any = None
    """The watchdog's thresholds, which it checks itself."""


def read_config() -> Config:
    import tomllib

    here = Path.cwd()
    root = next((d for d in (here, *here.parents) if (d / "pyproject.toml").is_file()), None)
    if root is None:
        return Config(here, [], [], {})
    path = root / "pyproject.toml"
    try:
        table = tomllib.loads(path.read_text("utf-8-sig")).get("tool", {})
    except (OSError, ValueError) as error:
        raise HeelerError(f"{path}: {error}") from None
    table = table.get("heeler", {}) if isinstance(table, dict) else {}
    if not isinstance(table, dict):
        raise HeelerError(f"{path}: tool.heeler must be a table")

    watch = table.pop("watch", None)
    settings: dict[str, list[str]] = {"suite": [], "plugins": []}
    base, defaults = Path() if root == here else root, {}
    for written, value in table.items():
        key = written.replace("-", "_")
        if key in _DEFAULTS:
            kind, words = _DEFAULTS[key]
            if not isinstance(value, kind) or isinstance(value, bool):
                raise HeelerError(f"{path}: [tool.heeler]: {key} must be {words}")
            defaults[key] = str(base / value) if key in _PATHS else value
            continue
        if key not in settings:
            absent = unknown("key", key, [*settings, *_DEFAULTS, "watch"])
            raise HeelerError(f"{path}: [tool.heeler]: {absent}")
        settings[key] = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in settings[key]):
            raise HeelerError(f"{path}: [tool.heeler]: {key} must be text or a list of texts")
    suites, judge_model = [base / s for s in settings["suite"]], defaults.pop("judge_model", None)
    return Config(root, suites, settings["plugins"], defaults, judge_model, watch)
