"""Running a policy's command, and reading what it prints."""

import json

import pytest

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.policies import output
from driftgate_adapters.policies.command import PolicyCommand
from driftgate_adapters.policies.settings import PolicySettings
from driftgate_core.digest import Digester
from driftgate_core.redaction import HIDDEN, Redactor
from tests.support.programs import program

pytestmark = pytest.mark.slow
SECRET = "line-one-of-it\nline-two-of-it"
RULES = """package main
deny contains msg if { input.bad; msg := sprintf("a - b is open\\nto %s", [input.bad]) }
warn contains "It has no owner." if true
"""


@pytest.fixture
def check(tmp_path):
    async def run(*argv, documents=("{}",), **keys):
        provisions = Provisions(
            Digester(b"", "", ""), folder=tmp_path, private=frozenset({"PAGER_URL"})
        )
        command = PolicyCommand("rules", PolicySettings(run=argv, **keys), provisions)
        found = await command.check(documents, Redactor([SECRET]))
        return found.result, *found.messages

    return run


@pytest.fixture
def conftest(tmp_path):
    (tmp_path / "policy").mkdir()
    (tmp_path / "policy/rules.rego").write_text(RULES)
    return str(program("conftest")), "test", "--parser", "json", "-"


@pytest.mark.parametrize("flags", [(), ("--output", "json"), ("--no-color",)])
async def test_conftest_gives_its_messages_alone(check, conftest, flags):
    result, failure, warning = await check(
        *conftest, *flags, documents=[json.dumps({"bad": SECRET})]
    )
    assert (result, warning) == ("failed", "Warning: It has no owner.")
    assert failure == f"a - b is open to {HIDDEN} {HIDDEN}"
    assert await check(*conftest, *flags) == ("passed", "It has no owner.")


async def test_conftest_without_rules_that_work_says_so(check, conftest, tmp_path):
    assert await check(*conftest, "--namespace", "typo") == ("passed", output.NO_TESTS)
    (tmp_path / "policy/rules.rego").write_text("package main\ndeny {{")
    result, *messages = await check(*conftest)
    assert result == "error" and "rules.rego" in " ".join(messages)


async def test_a_command_that_cannot_finish_is_an_error(check, tmp_path):
    (tmp_path / "plain").write_text("")
    for argv, why in [
        (["no-such-program"], "no-such-program isn't on PATH"),
        (["./plain"], "isn't executable"),
        (["sh", "-c", "kill -9 $$"], "sh was killed by SIGKILL"),
        (["yes"], "printed more than 4 MB"),
    ]:
        result, message = await check(*argv)
        assert result == "error" and why in message
    result, message = await check("sleep", "60", timeout="200ms")
    assert result == "error" and "raise the policy's timeout" in message


async def test_every_document_must_pass_and_need_not_be_read(check):
    large = "x" * 2**21
    assert await check("true", documents=[large]) == ("passed",)
    assert (await check("grep", "-q", "y", documents=["y", large, "y"]))[0] == "failed"


async def test_messages_are_few_and_short(check):
    result, *messages = await check("sh", "-c", "printf '%0900d\\n' $(seq 1); seq 99; exit 1")
    assert result == "failed" and len(messages) == output.MOST_MESSAGES
    assert len(messages[0]) == output.LONGEST_MESSAGE and messages[-1] == "… and 81 more messages"


async def test_it_gets_no_shell_and_none_of_our_tokens(check, monkeypatch, tmp_path):
    for name in ("SLACK_BOT_TOKEN", "DRIFTGATE_DATABASE", "PAGER_URL", "OPA_CACHE"):
        monkeypatch.setenv(name, "marker")
    await check("sh", "-c", 'env | grep =marker > "$0"', "$HOME *")
    assert (tmp_path / "$HOME *").read_text() == "OPA_CACHE=marker\n"
