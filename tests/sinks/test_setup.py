"""Sinks in the configuration, in `doctor` and in a real server."""

import signal

import pytest

from driftgate_adapters.sinks import sink
from driftgate_bot.config.load import load
from driftgate_bot.config.sink_checks import sink_checks
from driftgate_core.errors import Refusal
from tests.support.processes import ME, cli, eventually, server

CONFIG = f"""
[roles]
approvers = ["{ME}"]

[targets]

[sinks.Hook]
url_from = "HOOK_URL"

[environments.prod]
channels = [" Sink: hook"]
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "driftgate.toml").write_text(CONFIG)
    return tmp_path / "driftgate.toml"


def set_url(path, url):
    path.with_name(".env").write_text(f"HOOK_URL={url}\n")


def test_a_sink_is_named_in_any_case_and_a_typo_stops_start_up(path):
    assert load(path).estate.channels("sink") == ["sink:Hook"]
    path.write_text(CONFIG.replace(": hook", ":hok"))
    with pytest.raises(Refusal, match=r"there is no \[sinks.hok\]. Did you mean “Hook”"):
        load(path)


def test_no_tool_inherits_the_url(path, monkeypatch):
    monkeypatch.setenv("HOOK_URL", "json://127.0.0.1/secret-path")
    path.write_text(CONFIG + '[targets.app]\nkind = "kubernetes"\npath = "."')
    config = load(path)
    env, redactor = config.file.targets["app"].tool_environment(config.provisions)
    assert "HOOK_URL" not in env
    assert "secret-path" not in redactor.text("at json://127.0.0.1/secret-path")


def test_a_missing_extra_is_named(path, monkeypatch):
    set_url(path, "json://127.0.0.1/hook")
    monkeypatch.setattr(sink, "find_spec", lambda _name: None)
    assert [check.detail for check in sink_checks(load(path))] == [
        "Sinks need Apprise. Install driftgate[notify]."
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("url", "result", "detail"),
    [
        ("", "failed", "until HOOK_URL is set"),
        ("pagerdutty://secret@events", "failed", "HOOK_URL isn't the URL of a service"),
        ("https://127.0.0.1/secret", "failed", "HOOK_URL isn't the URL of a service"),
        ("pagerduty://secret", "failed", "HOOK_URL has a missing or wrong part for Pager Duty"),
        ("pagerduty://secret@events", "ok", "Pager Duty, for incidents"),
        (
            "https://a.westus.logic.azure.com/workflows/f/triggers/manual/paths/invoke?sig=secret",
            "ok",
            "for all messages",
        ),
    ],
)
def test_a_url_is_checked_without_being_used_or_quoted(path, url, result, detail):
    set_url(path, url)
    [check] = sink_checks(load(path))
    assert (check.result, detail in check.detail) == (result, True)
    assert "secret" not in check.detail


@pytest.mark.slow
async def test_an_unknown_scheme_fails_doctor_and_stops_a_server(path):
    set_url(path, "pagerdutty://secret-key@events")
    for verb in ("doctor", "serve"):
        ran = await cli(path.parent, verb)
        assert ran.code != 0
        assert "HOOK_URL isn't the URL" in " ".join((ran.out + ran.err).split())
        assert "secret-key" not in ran.out + ran.err


@pytest.mark.slow
async def test_a_server_sends_what_has_waited_once_a_reload_gives_it_the_url(path, webhook):
    log = path.with_name("serve.log")
    async with server(path.parent) as process:
        await eventually(lambda: "watching" in log.read_text())
        assert "until HOOK_URL is set" in log.read_text()
        assert (await cli(path.parent, "freeze", "prod", "1h", "a sale")).code == 0
        set_url(path, f"json://{webhook.address}/secret-path")
        process.send_signal(signal.SIGHUP)
        await eventually(lambda: webhook.received, seconds=20)
    assert "a sale" in str(webhook.received)
    assert "secret-path" not in log.read_text()
