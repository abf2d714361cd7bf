from datetime import timedelta

import pytest

from driftgate_bot.config.load import load
from driftgate_core.errors import Refusal

GOOD = """
[people.ana]
slack = "U01ANA"

[roles]
approvers = ["ana"]

[bound]
recoverable = "one"

[environments.prod]
channels = ["slack:C01OPS"]
approvals = 2

[targets.network]
kind = "terraform"
environment = "prod"
path = "infra"
every = "30m"
"""


@pytest.fixture
def loaded(tmp_path):
    def read(text, **how):
        (tmp_path / "driftgate.toml").write_text(text, **how)
        return load(tmp_path / "driftgate.toml")

    return read


def test_defaults_and_paths_beside_the_file(loaded, tmp_path):
    config = loaded(GOOD)
    assert config.file.targets["network"].path == tmp_path / "infra"
    assert config.database == tmp_path / ".driftgate" / "state.db"
    assert config.estate.environments["prod"].expires_after == timedelta(hours=24)
    assert config.file.http is None


def test_a_file_as_people_save_and_type_it_means_the_same(loaded):
    messy = GOOD
    for old, new in {
        '"ana"]': '" Ana "]',
        '"terraform"': '"Terraform"',
        '"prod"': '"PROD"',
        '"30m"': '"0.5 H"',
        '"one"': '"One"',
        "slack:C": "Slack: C",
        '"U01ANA"': '"slack:U01ANA"',
    }.items():
        messy = messy.replace(old, new)
    assert loaded(messy, encoding="utf-8-sig", newline="\r\n").estate == loaded(GOOD).estate


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            "approvals",
            "aprovals",
            "environments.prod.aprovals: there is no such key. Did you mean “approvals”?",
        ),
        (
            "approvers",
            "approver",
            "roles.approver: there is no such key. Did you mean “approvers”?",
        ),
        ("every", "lease", "targets.network.lease: this key doesn't belong"),
        ("approvals = 2", "approvals = 0", "approvals: it should be greater than or equal to 1"),
        ("approvals = 2", "approvals = true", "approvals: write a whole number"),
        ("approvals = 2", 'self_approval = "no"', "self_approval: write true or false"),
        (
            '["ana"]',
            '["anna"]',
            "roles.approvers: “anna” isn't under [people]. Did you mean “ana”?",
        ),
        ('["ana"]', '["*"]', "“*” isn't under [people]"),
        ('["ana"]', '"ana"', "roles.approvers: write a list"),
        ('["ana"]', '["slack:@ana"]', "should be a member ID"),
        ('approvers = ["ana"]', 'break_glass = ["slack-group:S1"]', "slack-group:S1 is a group"),
        ("slack:C01OPS", "slack:#ops", "should be a channel's ID"),
        ("slack:C01OPS", "C01OPS", "should start with one of slack:, discord:"),
        ('= "prod"', '= "prd"', "there is no [environments.prd]. Did you mean “prod”?"),
        ('"terraform"', '"terrafrom"', "Did you mean “terraform”?"),
        ('"one"', '"all"', "bound.recoverable: it should be 'one'"),
        ("recoverable", "recoverabel", "bound.recoverabel: it should be"),
        ('"30m"', "30", "every: write a duration with its unit"),
        ('"30m"', '"0s"', "longer than zero"),
        ('every = "30m"', 'cron = "61 * * * *"', "cron: Bad minute"),
        ('every = "30m"', 'every = "1h"\ncron = "* * * * *"', "either every or cron"),
        ('every = "30m"', 'env.TF_WORKSPACE = "prod"', "Set workspace instead"),
        ('path = "infra"', "", "targets.network: give either path"),
        ('"infra"', "“infra”", "curled quotes"),
        ("[targets.network]", '[targets."-rf"]', "a name starts with a letter or digit"),
        ("[roles]", '[people.bob]\nslack = "U01ANA"\n[roles]', "slack:U01ANA is already ana's"),
        ('[roles]\napprovers = ["ana"]', "", "roles: it is missing"),
        (
            "[people.ana]",
            'database = "mysql://u:pw@h/d"\n[people.ana]',
            "database: write a SQLite file",
        ),
    ],
)
def test_an_error_names_the_file_the_key_and_what_to_do(loaded, tmp_path, old, new, expected):
    with pytest.raises(Refusal) as raised:
        loaded(GOOD.replace(old, new))
    assert str(raised.value).startswith(str(tmp_path / "driftgate.toml"))
    assert expected in str(raised.value) and "pw@" not in str(raised.value)


def test_secrets_come_from_the_environment_then_dotenv_then_a_folder(loaded, tmp_path, monkeypatch):
    (tmp_path / "vault").mkdir()
    for name in ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN", "SLACK_SIGNING_SECRET"):
        (tmp_path / "vault" / name).write_text("folder\n")
    dotenv = "SLACK_APP_TOKEN=dotenv\nSLACK_BOT_TOKEN=dotenv\nOTHER=1\n"
    (tmp_path / ".env").write_text(dotenv, encoding="utf-8-sig", newline="\r\n")
    monkeypatch.setenv("DRIFTGATE_SECRETS_DIR", str(tmp_path / "vault"))
    monkeypatch.setenv("SLACK_BOT_TOKEN", "environment ")
    monkeypatch.setenv("DRIFTGATE_DATABASE", "sqlite:////var/other.db")
    config = loaded(GOOD)
    assert config.secrets.values == ("environment", "dotenv", "folder")
    assert str(config.database) == "/var/other.db" and "dotenv" not in repr(config)
