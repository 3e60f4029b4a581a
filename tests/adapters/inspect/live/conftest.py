import pytest


@pytest.fixture
def quietly(tmp_path, monkeypatch):
    """Options for an evaluation that shows nothing, serves nothing, and writes only here."""
    monkeypatch.chdir(tmp_path)
    for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    return {"display": "none", "ctl_server": False, "log_dir": str(tmp_path / "logs")}
