import pytest

from driftgate_bot.config.load import load
from tests.support.world import fake_estate


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("'pa${ord}x'", "pa${ord}x"),
        (r"'a\\b\n$FIRST\' # a comment", r"a\\b\n$FIRST" + "\\"),
        ("'two\r\nlines'", "two\nlines"),
        (r"'it\'s'", "it's"),
        (r'"${FIRST}\n$FIRST"', "one\n$FIRST"),
        ("${FIRST}${UNSET:-two}", "onetwo"),
    ],
)
def test_only_what_is_not_in_single_quotes_is_filled_in(tmp_path, written, value):
    lines = f"FIRST=one\nexport PW = {written}\nDRIFTGATE_PUSH_SECRET={written}\nLAST='x'"
    (tmp_path / ".env").write_bytes(lines.encode())
    (tmp_path / "driftgate.toml").write_text(fake_estate())
    config = load(tmp_path / "driftgate.toml")
    assert (config.variables["PW"], config.variables["LAST"]) == (value, "x")
    assert config.secrets.driftgate_push_secret.get_secret_value() == value


def test_the_environment_comes_first_unless_it_is_empty(tmp_path, monkeypatch):
    (tmp_path / ".env").write_text("DRIFTGATE_PUSH_SECRET=file\ndriftgate_alerts_token=file")
    (tmp_path / "driftgate.toml").write_text(fake_estate())
    monkeypatch.setenv("DRIFTGATE_PUSH_SECRET", "environment")
    monkeypatch.setenv("DRIFTGATE_ALERTS_TOKEN", "")
    assert sorted(load(tmp_path / "driftgate.toml").secrets.values) == ["environment", "file"]
