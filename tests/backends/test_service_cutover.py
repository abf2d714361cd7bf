"""A whole cutover, and the checks on a service's domains."""

import pytest
from aiohttp import web

from tests.support.certificates import certificate
from tests.support.loopback import serving
from tests.support.site import Site, approved, propose
from tests.support.world import OLGA, team

BASELINE = """
- name: Write the motd
  put: {name: motd, content: "welcome"}
"""


async def front(stack, folder, answer, days=90):
    """What the domain leads to. Returns its keys."""

    async def route(_):
        return web.Response(status=answer["status"])

    tls = certificate(folder / "front.pem", days)
    url = await stack.enter_async_context(serving([web.get("/healthz", route)], tls))
    return f'port = {url.rpartition(":")[2]}, route = "/healthz", ca_file = "front.pem"'


@pytest.mark.slow
async def test_each_part_is_reviewed_and_the_last_waits_for_dns(
    tmp_path, make_world, stack, postgres
):
    site, answer = stack.enter_context(Site(tmp_path)), {"status": 502}
    site.ansible.play(BASELINE)
    site.commit("one")
    old, new = postgres.create("CREATE TABLE users AS SELECT 1"), postgres.create()
    (tmp_path / ".env").write_text(f"NEW={postgres.url(new)}\nOLD={postgres.url(old)}")
    world = await make_world(
        site.config(f"""
playbooks.baseline = "site.yml"
domains.localhost = {{ expect = "127.0.0.1", {await front(stack, tmp_path, answer)} }}
database = {{ url_from = "NEW", source_from = "OLD", programs = "{postgres.programs}" }}
""")
    )
    part = await propose(world, "cutover network ref=main")
    assert part.plan.addresses == ["web1: Write the motd"]
    site.commit("pushed meanwhile")
    for title in ("1 of 4: converge baseline", "2 of 4: deploy", "3 of 4: migrate-database"):
        assert f"Part {title}." in part.plan.caution
        part = await world.proposal((await approved(world, part, "paused")).replaced_by)
        assert part.requester == OLGA
    assert (
        site.ansible.on("web1").read_text() == "welcome" and not site.ansible.on("other").exists()
    )
    assert site.serving() == ["one"] and postgres.sql(new, "TABLE users") == "1"
    assert part.plan.script.preface == ("localhost → 127.0.0.1",)

    early = await approved(world, part, "unverified")
    assert "localhost route is down: HTTP 502" in early.receipt.error
    answer["status"] = 200
    last = await approved(world, await propose(world, f"resume {early.id}"))
    assert "DNS, certificate and route are verified for localhost" in last.note
    assert await world.refused(OLGA, "run converge network") == "nothing_to_fix"


async def test_health_covers_each_domains_dns_certificate_and_route(tmp_path, make_world, stack):
    keys = await front(stack, tmp_path, {"status": 200}, days=3)
    world = await make_world(f"""{team()}
[targets.network]
kind = "service"
environment = "prod"
domains.LocalHost = {{ expect = "192.0.2.1", {keys} }}
""")
    (target,) = (await world.ok(OLGA, "health")).data["targets"]
    assert {it["name"]: it["health"] for it in target["checks"]} == {
        "localhost dns": "down",
        "localhost certificate": "degraded",
        "localhost route": "working",
    }
