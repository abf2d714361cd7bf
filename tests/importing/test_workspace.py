import asyncio

import pytest
from aiohttp import web

from driftgate_bot.importing.model import Disk, KeyValue, Link, Plain, Property, Secret
from driftgate_bot.importing.model import ResourceKind as Kind
from driftgate_bot.importing.render_api import seconds_to_wait
from driftgate_bot.importing.workspace import read_workspace
from driftgate_core.errors import Code, Refusal
from tests.support.loopback import serving
from tests.support.render_api import KEY, OTHER, Render, failing

PASSWORD = "q7Lm2Xv9Rt4w"


@pytest.fixture
async def render():
    render = Render()
    async with serving(render.routes) as url:
        render.variables = {"RENDER_API_KEY": KEY, "RENDER_API_URL": f"{url}/v1/"}
        yield render


async def read(render, workspace=None, **variables):
    return await asyncio.to_thread(read_workspace, render.variables | variables, workspace)


async def refusal(render, workspace=None, **variables):
    with pytest.raises(Refusal) as raised:
        await read(render, workspace, **variables)
    assert KEY not in str(raised.value)
    return raised.value


async def test_a_workspace_is_read_with_its_links_and_without_its_secrets(render):
    host, url = render.postgres("db", PASSWORD)
    env = {"DATABASE_URL": url, "PGHOST": host, "PGPORT": "5432", "PGPASSWORD": PASSWORD}
    env |= {"REDIS_URL": render.key_value("cache"), "NODE_ENV": "production", "WORKERS": "4"}
    env |= {"GREETING": "sunshine", "ADMIN_PIN": "8812", "POOLED": f"{url}?pool=5"}
    details = {
        "healthCheckPath": "/up",
        "disk": {"id": "dsk-1", "name": "files", "mountPath": "/data", "sizeGB": 5},
        "autoscaling": {"enabled": True, "min": 2, "max": 4},
        "ipAllowList": [],
        "newFeature": {"on": True},
    }
    parts = {
        "custom-domains": [{"name": "shop.test"}],
        "secret-files": [{"name": "id.pem", "content": "file-contents"}],
    }
    api = render.service("api", env=env, details=details, parts=parts)
    commands = {"startCommand": f"./report {PASSWORD}"}
    render.service(
        "job", "cron_job", details={"schedule": "0 3 * * *", "envSpecificDetails": commands}
    )
    render.service("old", suspended="suspended")
    render.service("site", "static_site", parts={"routes": [{"source": "/*"}]})
    render.group("newer", {"LOG_LEVEL": "warn", "WORKERS": "1"}, [api], createdAt="2025")
    render.group("older", {"LOG_LEVEL": "info", "MAILER": "tulip"}, [api])

    stack = await read(render)

    api, job, site = stack.services
    assert api.variables == {
        "DATABASE_URL": Link(Kind.DATABASE, "db", Property.CONNECTION_STRING),
        "PGHOST": Link(Kind.DATABASE, "db", Property.HOST),
        "PGPORT": Link(Kind.DATABASE, "db", Property.PORT),
        "PGPASSWORD": Link(Kind.DATABASE, "db", Property.PASSWORD),
        "REDIS_URL": Link(Kind.KEY_VALUE, "cache", Property.CONNECTION_STRING),
        "NODE_ENV": Plain("production"),
        "WORKERS": Plain("4"),
        "LOG_LEVEL": Plain("warn"),
        "MAILER": Secret("older", "MAILER"),
        **{key: Secret("api", key) for key in ("GREETING", "ADMIN_PIN", "POOLED")},
    }
    assert (api.start_command, api.domains, api.instances) == ("npm start", ("shop.test",), 2)
    assert (api.disk, api.restricted) == (Disk("files", "/data", 5), True)
    assert (job.schedule, job.start_command) == ("0 3 * * *", 'eval "$START_COMMAND"')
    assert (site.type, site.build_command) == ("static", "npm ci")
    assert stack.databases[0].major_version == "16"
    assert stack.key_values == (KeyValue("cache", "allkeys-lru"),)
    assert {gap.subject for gap in stack.gaps} >= {
        *("api.plan", "api.newFeature", "api.scaling", "api.secretFiles.id.pem", "api.POOLED"),
        *("old", "site.routes", "api.ipAllowList"),
    }
    for secret in (PASSWORD, "sunshine", "tulip", "8812", "file-contents"):
        assert secret not in repr(stack)


async def test_every_page_is_read_through_rate_limits_and_outages(render):
    render.service("api", env={f"N{number}": "1" for number in range(200)})
    for number in range(101):
        render.key_value(f"cache{number}")
    render.faults = {"key-value": failing(429, 2), "services": failing(503)}

    stack = await read(render)

    assert (len(stack.services[0].variables), len(stack.key_values)) == (200, 101)
    assert render.faults == {"key-value": [], "services": []}


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7", "Ratelimit-Reset": "45"}, 7),
        ({"Ratelimit-Reset": "45"}, 45),
        ({"Ratelimit-Reset": "1800000012"}, 12),
        ({"Ratelimit-Reset": "1700000000"}, 0),
        ({"Retry-After": "86400"}, 90),
        ({"Retry-After": "soon"}, 8),
    ],
)
def test_the_wait_follows_the_headers(headers, seconds):
    assert seconds_to_wait(headers, 3, 1_800_000_000) == seconds


async def test_one_of_several_workspaces_must_be_named(render):
    render.lists["owners"].append({"id": OTHER, "name": "Side Project"})
    render.service("api")
    render.service("blog", owner=OTHER)

    unnamed = await refusal(render)
    assert unnamed.code is Code.AMBIGUOUS
    assert f"Side Project ({OTHER})" in str(unnamed)
    assert (await refusal(render, "nobody")).code is Code.NOT_FOUND
    for name in (" side project", OTHER):
        assert [service.name for service in (await read(render, name)).services] == ["blog"]


async def test_resources_that_share_a_name_are_all_kept(render):
    ids = [render.service("api")["id"] for _ in range(2)]
    assert [each.name for each in (await read(render)).services] == [f"api-{each}" for each in ids]


def _stuck():
    return [web.json_response([{"cursor": "same", "service": {}}]) for _ in range(2)]


@pytest.mark.parametrize(
    ("answers", "told"),
    [
        (lambda: failing(403), "may not read services"),
        (lambda: failing(429, 6), "answered 429"),
        (lambda: [web.Response(text="<html>")], "isn't JSON"),
        (lambda: [web.json_response({"services": 1})], "isn't in the form"),
        (lambda: [web.Response(status=302, headers={"Location": "/v1/owners"})], "answered 302"),
        (lambda: [web.json_response([{"id": "a"}] * 100)], "no way to the next page"),
        (_stuck, "no way to the next page"),
    ],
)
async def test_a_list_that_is_not_whole_fails_the_import(render, answers, told):
    render.key_value("cache")
    render.faults = {"services": answers()}
    assert told in str(await refusal(render))


async def test_a_bad_key_or_address_is_named_and_never_shown(render):
    wrong = await refusal(render, RENDER_API_KEY="rnd_wrong")
    assert "Check RENDER_API_KEY" in str(wrong)
    assert "rnd_wrong" not in str(wrong)
    render.asked.clear()
    assert (await refusal(render, RENDER_API_KEY=f"{KEY}\nX: 1")).code is Code.USAGE
    assert (await refusal(render, RENDER_API_KEY="")).code is Code.USAGE
    assert "https" in str(await refusal(render, RENDER_API_URL="ftp://127.0.0.1/v1"))
    assert render.asked == []
