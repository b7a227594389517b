import pytest


@pytest.fixture(autouse=True)
def own_tables(tmp_path, monkeypatch):
    """The user's folder of tables: empty, whatever the person running the tests keeps in theirs."""
    monkeypatch.delenv("FLOPSCOPE_TABLES", raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    folder = tmp_path / "config" / "flopscope" / "arch"
    folder.mkdir(parents=True)
    return folder
