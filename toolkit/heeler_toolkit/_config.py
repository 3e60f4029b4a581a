"""Settings from the ``[tool.heeler]`` table of the nearest pyproject.toml.

A path in it is relative to that file, wherever the command is run. A key may be written with
hyphens or with underscores, and an unknown one is an error.
"""

from pathlib import Path
from typing import Any, NamedTuple

from heeler._errors import HeelerError, unknown
from heeler._files import read_text

_LISTS = ("suite", "plugins", "live_tools", "ignore")
_PATHS = ("baseline", "save_traces", "cassettes")
_NUMBERS = (
    "timeout",
    "tolerance",
    "alpha",
    "max_token_growth",
    "max_cost_growth",
    "max_latency_growth",
)
# Each key that takes one value, with that value's type and the words for it in an error.
_TYPES: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("agent", "judge_model", "keep", "mode", *_PATHS), (str, "text")),
    "match": (dict, "a table with a list of arguments for each tool"),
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
    """The watchdog's thresholds, which the watchdog validates."""


def read_config() -> Config:
    here = Path.cwd()
    folders = (here, *here.parents)
    root = next((folder for folder in folders if (folder / "pyproject.toml").is_file()), None)
    if root is None:
        return Config(here, [], [], {})
    path = root / "pyproject.toml"
    table = _heelers_table(path)
    watch = table.pop("watch", None)
    settings = {}
    for written, value in table.items():
        key = written.replace("-", "_")
        try:
            settings[key] = _checked(key, value)
        except ValueError as error:
            raise HeelerError(f"{path}: [tool.heeler]: {error}") from None
    base = Path() if root == here else root  # so that messages show short paths
    for key in settings.keys() & _PATHS:
        settings[key] = str(base / settings[key])
    suite = [base / name for name in settings.pop("suite", [])]
    plugins = settings.pop("plugins", [])
    judge_model = settings.pop("judge_model", None)
    return Config(root, suite, plugins, settings, judge_model, watch)


def _heelers_table(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        tools = tomllib.loads(read_text(path)).get("tool", {})
    except ValueError as error:
        raise HeelerError(f"{path}: {error}") from None
    table = tools.get("heeler", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise HeelerError(f"{path}: tool.heeler must be a table")
    return table


def _checked(key: str, value: Any) -> Any:
    if key in _LISTS:
        texts = value if isinstance(value, list) else [value]
        if not all(isinstance(text, str) for text in texts):
            raise ValueError(f"{key} must be text or a list of texts")
        return texts
    if key not in _TYPES:
        raise ValueError(unknown("key", key, [*_LISTS, *_TYPES, "watch"]))
    kind, description = _TYPES[key]
    if not isinstance(value, kind) or isinstance(value, bool):
        raise ValueError(f"{key} must be {description}")
    return value
