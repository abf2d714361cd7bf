"""Each limit, at it and past it. `tests/backends/test_process.py` has a hang and a flood."""

import inspect
import json
import os
import re
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web

from driftgate_adapters.backends._shared import env_command
from driftgate_adapters.backends._shared.diff import as_document
from driftgate_adapters.backends._shared.inputs.tree import MOST_FILES
from driftgate_adapters.backends.kubernetes import kubectl
from driftgate_adapters.chat.discord import buttons as discord_buttons
from driftgate_adapters.chat.discord import render as discord_render
from driftgate_adapters.chat.slack import render as slack_render
from driftgate_adapters.editing import yaml_text
from driftgate_adapters.editing.text import CannotRewrite
from driftgate_adapters.events import push as pushes
from driftgate_adapters.events.cloudtrail.names import MOST_NAMES
from driftgate_adapters.events.cloudtrail.record import LARGEST_EVENT
from driftgate_adapters.monitoring import alerts, checks
from driftgate_adapters.monitoring.webhook import LARGEST_BODY, Webhook
from driftgate_adapters.nesting import DEEPEST, load_json
from driftgate_adapters.process import runner
from driftgate_adapters.settings import Connection
from driftgate_adapters.web.client import open_client
from driftgate_bot.importing.document import LARGEST_FILE
from driftgate_bot.importing.fields import LONGEST_LIST
from driftgate_bot.importing.resources import MOST_RESOURCES
from driftgate_core.commands import several
from driftgate_core.commands.grammar import LONGEST_COMMAND
from driftgate_core.commands.handlers import note
from driftgate_core.errors import BackendError
from driftgate_core.model import links
from driftgate_core.policy import rollout
from driftgate_core.redaction import Redactor
from driftgate_core.text import LONGEST_ADDRESS, as_address
from driftgate_core.workflows.runtime.context import COMMANDS_PER_MINUTE
from tests.fuzz.bench import entry, plan_of, play_of, read_plan, read_play
from tests.fuzz.mutation import nested
from tests.support.alerting import alert
from tests.support.loopback import serving
from tests.support.world import ANA, team

MB = 2**20
TOO_DEEP = f"more than {DEEPEST} levels deep"
CAPTURED = '[targets.network]\nkind = "terraform"\nenvironment = "prod"\nplan_json = "plan.json"'
WRAPS = {"lists": lambda it: [it], "objects": lambda it: {"a": it}}


def test_the_docs_give_the_figures_of_the_code():
    page = (Path(__file__).parents[2] / "docs/reference/limits.md").read_text()
    rows = re.findall(r"^\| (.+?) \| ([\d,]+)( MB)?", page, re.M)
    stated = {what: int(size.replace(",", "")) * (MB if mb else 1) for what, size, mb in rows}
    any_body = inspect.signature(web.Application).parameters["client_max_size"].default
    assert stated == {
        "A command": LONGEST_COMMAND,
        "IDs in one command": several.MOST_IDS,
        "Fixes in one `approve --alike`": rollout.MOST,
        "A note": note._LONGEST,
        "A link in an alert": links.LONGEST_URL,
        "Buttons on a Discord message": discord_buttons._MOST_BUTTONS,
        "A Slack button's command": slack_render._LONGEST_BUTTON_VALUE,
        "Mentions in a Discord message": discord_render._MOST_PINGS,
        "Commands from one person in chat": COMMANDS_PER_MINUTE,
        "A plan, live or in `plan_json`": runner.LARGEST_OUTPUT,
        "The files that a digest covers": MOST_FILES,
        "A tool's output": runner.LARGEST_OUTPUT,
        "The output of a runbook's step or a service's `build`": runner.LARGEST_COMMAND_OUTPUT,
        "The output of `env_command`": env_command._LARGEST,
        "An answer from a cluster, Argo CD, GitHub or a source of alerts": runner.LARGEST_OUTPUT,
        "The page of an `http` check": checks._LARGEST_PAGE,
        "The body of an alert webhook": LARGEST_BODY,
        "Alerts in one webhook or poll": alerts.MOST_ALERTS,
        "Labels on one alert": alerts.MOST_LABELS,
        "The body of a posted event": LARGEST_EVENT,
        "Resources named by one event": MOST_NAMES,
        "The body of a push webhook": pushes._LARGEST_BODY,
        "The body of a request from Slack": any_body,
        "Nesting in a plan, manifest, alert or Ansible result": DEEPEST,
        "What aliases add to a YAML file that driftgate patches": yaml_text.LARGEST_EXPANSION,
        "A Render blueprint": LARGEST_FILE,
        "Resources in one import": MOST_RESOURCES,
        "Entries in one list of an import": LONGEST_LIST,
        "The address of a Terraform resource or an Ansible task": LONGEST_ADDRESS,
    }


async def test_a_command(world):
    await world.ok(ANA, "status".ljust(LONGEST_COMMAND))
    for command, answers in [
        ("status".ljust(LONGEST_COMMAND + 1), {}),
        (("help", "x" * LONGEST_COMMAND), {}),
        ("decline 1", {"reason": "x" * (LONGEST_COMMAND + 1)}),
    ]:
        refusal = (await world.say(ANA, command, answers=answers)).refusal
        assert refusal.code == "usage" and "4,000 characters" in str(refusal)


async def test_a_plan_file_is_refused_by_its_size_or_for_having_none(
    make_world, tmp_path, monkeypatch
):
    world, file = await make_world(team() + CAPTURED), tmp_path / "plan.json"
    monkeypatch.setattr(Path, "read_bytes", lambda _: b"{}")
    file.touch()
    os.truncate(file, runner.LARGEST_OUTPUT)
    assert "isn't the output" in (await world.scan()).error
    monkeypatch.delattr(Path, "read_bytes")
    os.truncate(file, runner.LARGEST_OUTPUT + 1)
    assert "larger than 256 MB" in (await world.scan()).error
    file.unlink()
    os.mkfifo(file)
    assert "isn't a regular file" in (await world.scan()).error


async def test_an_answer():
    async def answer(request):
        return web.Response(body=b"x" * int(request.query["size"]))

    async with serving([web.get("/", answer)]) as url, open_client(Connection(), {}) as client:
        assert len((await client.request("GET", f"{url}?size={MB}", largest=MB))[1]) == MB
        with pytest.raises(BackendError, match="more than 1 MB"):
            await client.request("GET", f"{url}?size={MB + 1}", largest=MB)


def labelled(number):
    return {"status": "firing", "labels": {f"label{it}": "x" for it in range(number)}}


@pytest.mark.filterwarnings("ignore:Sending a large body")
async def test_an_alert_webhook(world):
    def body(*listed, **more):
        return json.dumps({"alerts": listed, **more})

    routes = [web.post("/", Webhook(world.ctx, "token").handle)]
    signed = {"Authorization": "Bearer token"}
    async with serving(routes) as url, aiohttp.ClientSession(headers=signed) as http:
        for sent, status, said in [
            (body(alert()).ljust(LARGEST_BODY), 200, "ok"),
            (body(alert()).ljust(LARGEST_BODY + 1), 413, "4 MB"),
            (body(*[labelled(1)] * (alerts.MOST_ALERTS + 1)), 413, "10,000 alerts"),
            (body(labelled(alerts.MOST_LABELS)), 200, "ok"),
            (body(labelled(alerts.MOST_LABELS + 1)), 400, "100 labels"),
            (body(more=nested(DEEPEST - 1)), 200, "ok"),
            (body(more=nested(DEEPEST)), 400, TOO_DEEP),
        ]:
            async with http.post(url, data=sent) as response:
                assert response.status == status and said in await response.text()


def test_a_poll_names_the_limit_that_it_is_past():
    def poll(listed):
        return alerts.from_poll(json.dumps(listed).encode(), True, Redactor())

    assert len(poll([labelled(1)] * alerts.MOST_ALERTS).firing) == alerts.MOST_ALERTS
    for listed, said in [
        ([labelled(1)] * (alerts.MOST_ALERTS + 1), "10,000 alerts"),
        ([labelled(alerts.MOST_LABELS + 1)], "100 labels"),
        (nested(DEEPEST + 1), TOO_DEEP),
    ]:
        with pytest.raises(BackendError, match=said):
            poll(listed)


@pytest.mark.parametrize("read", [load_json, lambda *given: next(kubectl._documents(*given))])
@pytest.mark.parametrize("levels", [DEEPEST + 1, 100_000])
def test_nesting_in_json(read, levels):
    assert read(json.dumps(nested(DEEPEST)), "It") == nested(DEEPEST)
    with pytest.raises(BackendError, match=TOO_DEEP):
        read("[" * levels + "]" * levels, "It")


@pytest.mark.parametrize("wrap", WRAPS.values(), ids=WRAPS)
def test_the_deepest_plan_can_hold_the_deepest_json_in_a_string(wrap):
    def plan(levels):
        old, new = (
            {"a": nested(levels, json.dumps(nested(DEEPEST, it, wrap)), wrap)} for it in (1, 2)
        )
        return plan_of(entry(old, new), resource_drift=[entry(new, old)])

    # The plan, its list, the entry, its change and the resource are five levels.
    assert read_plan(plan(DEEPEST - 5)).changes[0].cause == "outside"
    with pytest.raises(BackendError, match=TOO_DEEP):
        read_plan(plan(DEEPEST - 4))


def test_json_in_a_string_is_text_once_it_is_too_deep():
    half = DEEPEST // 2
    assert as_document(json.dumps(nested(half, json.dumps(nested(half)))))
    assert as_document(json.dumps(nested(half, json.dumps(nested(half + 1))))) is None


def test_nesting_in_an_ansible_result():
    def play(levels):
        return play_of(diff={"before": {}, "after": nested(levels, wrap=WRAPS["objects"])})

    assert read_play(play(DEEPEST - 2)).changes
    with pytest.raises(BackendError, match=TOO_DEEP):
        read_play(play(DEEPEST - 1))


@pytest.mark.parametrize(
    "text", [json.dumps(nested(DEEPEST + 1)), "- " * 1000 + "1", "&a [*a]"], ids=range(3)
)
def test_nesting_in_yaml(text):
    deepest = yaml_text.with_value(json.dumps(nested(DEEPEST)), 0, nested(DEEPEST, 2))
    assert json.loads(deepest) == nested(DEEPEST, 2)
    with pytest.raises(CannotRewrite, match=TOO_DEEP):
        yaml_text.documents(text)


def test_aliases_in_yaml():
    def doubled(times):
        lines = (f"- &n{it + 1} [*n{it}, *n{it}]\n" for it in range(times))
        return f"- &n0 {'x' * 1000}\n" + "".join(lines)

    assert len(yaml_text.value_of(*yaml_text.documents(doubled(11)))) == 12
    for times in (12, 90):
        with pytest.raises(CannotRewrite, match="aliases add more than 4 MB"):
            yaml_text.documents(doubled(times))


def test_an_address():
    longest = "é" * (LONGEST_ADDRESS // 2)
    assert as_address(longest) == longest
    cut = {as_address(longest + it) for it in "ab"}
    assert len(cut) == 2 and all(len(it.encode()) <= LONGEST_ADDRESS for it in cut)
