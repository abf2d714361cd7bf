"""The limits on what is posted to driftgate, and on what it imports, at each and past it."""

import json

import aiohttp
import pytest
import yaml
from aiohttp import web

from driftgate_adapters.events import push
from driftgate_adapters.events import webhook as events
from driftgate_adapters.monitoring.webhook import Webhook
from driftgate_bot.importing.blueprint import read_blueprint
from driftgate_core.errors import Refusal
from tests.events.test_intake import stored
from tests.fuzz.limits import MB, figure, figures
from tests.fuzz.mutation import nested
from tests.fuzz.test_pushes import PUSHES, SIGNED, TARGET
from tests.support.alerting import alert, alerting
from tests.support.cloudtrail import event
from tests.support.loopback import serving
from tests.support.processes import HTTP_MODE, answers, free_port, server
from tests.support.world import fake_estate, team

pytestmark = [
    pytest.mark.usefixtures("capped"),
    pytest.mark.filterwarnings("ignore:Sending a large body"),
]
BEARER = {"Authorization": "Bearer token"}


async def post(webhook, body, headers=BEARER):
    async with (
        serving([web.post("/", webhook.handle)]) as url,
        aiohttp.request("POST", url, data=body, headers=headers) as response,
    ):
        return f"{response.status} {await response.text()}"


def listing(*alerts, **more):
    return json.dumps({"alerts": alerts, **more})


async def test_an_alert_webhook(make_world):
    def labelled(number):
        return alert("Labelled", **{f"label{n}": "x" for n in range(number - 3)})

    world = await alerting(make_world, "")
    largest, labels = figure("The body of an alert webhook"), figure("Labels on one alert")
    deepest = figure("Nesting in a plan, manifest, alert or Ansible result")
    for count, (taken, refused, status, why) in enumerate(
        [
            (*(listing(alert()).ljust(largest + n) for n in (0, 1)), 413, f"{largest // MB} MB"),
            (*(listing(labelled(labels + n)) for n in (0, 1)), 400, f"{labels} labels"),
            (*(listing(alert("Deep"), a=nested(deepest + n)) for n in (-1, 0)), 400, "levels deep"),
        ]
    ):
        said = await post(Webhook(world.ctx, "token"), refused)
        assert said.startswith(str(status)) and why in said
        assert len(await world.findings()) == count
        assert (await post(Webhook(world.ctx, "token"), taken)).startswith("200")
        assert len(await world.findings()) == count + 1


@pytest.mark.slow
async def test_alerts_in_a_webhook(make_world):
    world, most = await alerting(make_world, ""), figure("Alerts in one webhook or poll")
    alerts, webhook = [alert(host=f"h{n}") for n in range(most + 1)], Webhook(world.ctx, "token")
    said = await post(webhook, listing(*alerts))
    assert said.startswith("413") and f"{most:,} alerts" in said and not await world.findings()
    assert (await post(webhook, listing(*alerts[:-1]))).startswith("200")
    assert len(await world.findings()) == most


async def test_an_event(world):
    largest, most = figure("The body of a posted event"), figure("Resources named by one event")
    ids, webhook = [f"i-{n}" for n in range(most + 1)], events.Webhook(world.ctx, "token")
    body = json.dumps(event("ec2:StopInstances", {"instanceIds": ids}))
    said = await post(webhook, body.ljust(largest + 1))
    assert said.startswith("413") and f"{largest // MB} MB" in said
    assert not await stored(world, ids[0])
    assert (await post(webhook, body.ljust(largest))).startswith("200")
    assert await stored(world, ids[most - 1]) and not await stored(world, ids[most])


@pytest.mark.slow
async def test_a_push(make_world):
    world = await make_world(f'{team()}{TARGET}\nenvironment = "prod"')
    webhook = push.Webhook(world.ctx, "secret", world.app.config.file.targets, world.app.provisions)
    largest = figure("The body of a push webhook")
    files = [f"docs/{number:0>90}" for number in range(largest // 100)]
    commits = [{"added": [*files, "a/main.tf"], "modified": [], "removed": []}]
    body = json.dumps(PUSHES[0] | {"commits": commits})
    assert '["net"]' in await post(webhook, body.ljust(largest), SIGNED)
    said = await post(webhook, body.ljust(largest + 1), SIGNED)
    assert said.startswith("413") and f"{largest // MB} MB" in said


@pytest.mark.slow
async def test_a_request_from_slack(tmp_path, slack):
    def challenge(size):
        payload = {"type": "url_verification", "challenge": "prove-it", "more": ""}
        return payload | {"more": "x" * (size - len(json.dumps(payload)))}

    largest, address = figure("The body of a request from Slack"), f"127.0.0.1:{free_port()}"
    top = f'slack.api_url = "{slack.url}/api/"\nhttp.listen = "{address}"'
    (tmp_path / "driftgate.toml").write_text(fake_estate(top=top))
    slack.events_url = f"http://{address}/slack/events"
    async with server(tmp_path, HTTP_MODE):
        await answers(f"http://{address}/healthz", 200)
        assert (await slack.post_signed("events_api", challenge(largest + 1)))[0] == 413
        assert "prove-it" in (await slack.post_signed("events_api", challenge(largest)))[1]


@pytest.mark.slow
def test_a_blueprint(tmp_path):
    def read(size=0, databases=0, domains=1):
        service = {"type": "web", "name": "api", "runtime": "node", "startCommand": "npm start"}
        service["domains"] = [f"d{number}.test" for number in range(domains)]
        listed = [{"name": f"db{number}"} for number in range(databases)]
        text = yaml.safe_dump({"services": [service], "databases": listed})
        (path := tmp_path / "render.yaml").write_text(text.ljust(size, "#"))
        return read_blueprint(path)

    largest, *_ = figures("A Render blueprint")
    resources, entries = (
        figure("Resources in one import"),
        figure("Entries in one list of an import"),
    )
    stack = read(largest, resources - 1, entries)
    assert len(stack.databases) == resources - 1 and len(stack.services[0].domains) == entries
    for past, why in [
        ({"size": largest + 1}, f"larger than {largest // MB} MB"),
        ({"databases": resources}, f"more than {resources} resources"),
        ({"domains": entries + 1}, f"more than {entries:,} entries"),
    ]:
        with pytest.raises(Refusal, match=why):
            read(**past)
