"""Policies in the configuration, and in `doctor`."""

import pytest

from driftgate_bot.config.load import load
from driftgate_bot.setup.doctor import doctor
from driftgate_core.errors import Refusal
from tests.support.policies import policy
from tests.support.world import team

TARGETS = """
[targets.live]
kind = "terraform"
environment = "prod"
path = "live/*"

[targets.lively]
kind = "service"
environment = "staging"
"""


@pytest.fixture
def configure(tmp_path):
    for name in "ab":
        (tmp_path / "live" / name).mkdir(parents=True)
        (tmp_path / "live" / name / "main.tf").touch()

    def write(policies):
        (path := tmp_path / "driftgate.toml").write_text(team() + TARGETS + policies)
        return path

    return write


@pytest.mark.parametrize(
    ("keys", "covered"),
    [
        ("", {"live/a", "live/b", "lively"}),
        ('targets = "Live"', {"live/a", "live/b"}),
        ('targets = ["live/b", "lively"]', {"live/b", "lively"}),
        ('environments = "STAGING"', {"lively"}),
    ],
)
def test_which_targets_it_covers(configure, keys, covered):
    before, after = (load(configure(text)).estate for text in ("", policy(extra=keys)))
    assert after.with_policies == covered
    # That is how a server with an older configuration is noticed.
    assert {
        name for name in after.targets if after.targets[name] != before.targets[name]
    } == covered


@pytest.mark.parametrize(
    ("table", "said"),
    [
        (policy(extra='targets = "lvie"'), "no target called “lvie”. Did you mean “live”?"),
        (policy(extra='environments = "prd"'), "no environment called “prd”"),
        (policy(extra='targets = "live"\nenvironments = "staging"'), "would never be checked"),
        (policy(extra="targets = []"), "would turn the policy off"),
        (policy("block"), "break_glass"),
        (policy(run="conftest test -"), "write a list of words"),
    ],
)
def test_a_mistake_stops_start_up(configure, table, said):
    with pytest.raises(Refusal, match=r"policies\.rules") as refusal:
        load(configure(table))
    assert said in str(refusal.value)


@pytest.mark.slow
async def test_doctor_checks_each_program(configure):
    path = configure(policy() + policy(run=["no-such-program"], name="cost"))
    checks = {each["name"]: each for each in (await doctor(path)).data["checks"]}
    assert checks["policy rules"]["result"] == "ok"
    assert checks["policy cost"]["result"] == "failed"
    assert "no-such-program isn't on PATH" in checks["policy cost"]["detail"]
    on_chat = (await doctor(path, chat_only=True)).data["checks"]
    assert not any(each["name"].startswith("policy") for each in on_chat)
