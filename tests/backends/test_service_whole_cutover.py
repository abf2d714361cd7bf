"""A cutover that is approved once, with its point of no return confirmed on its own."""

import json
from dataclasses import replace

import pytest

from driftgate_adapters.chat.discord import render as discord
from driftgate_adapters.chat.slack import render as slack
from driftgate_core.messages import plan_text
from driftgate_core.messages.card import card
from driftgate_core.model.catalog import Order
from driftgate_core.model.plan import Script, Section
from tests.backends.test_service_cutover import front
from tests.support import block_kit
from tests.support.policies import policy
from tests.support.processes import free_port
from tests.support.site import Site, approved, propose
from tests.support.sshd import open_sshd
from tests.support.world import ANA, OLGA, team

WHOLE = "cutover network ref=main approve=once"
MOTD = """
- name: Write the motd
  put: {name: motd, content: "welcome"}
"""
# Its check fails until the first playbook has run.
NEEDS_MOTD = """
- assert: {that: "(home ~ '/motd') is file", fail_msg: there is no motd}
"""
CONF = """
- name: Write the conf
  put: {name: conf, content: "workers=4"}
"""
PLAYBOOKS = 'playbooks = { baseline = "baseline.yml", app = "site.yml" }\n'
NO_DNS = 'domains.localhost = { expect = "127.0.0.1", port = %d }\n'


def write_playbooks(site, second):
    site.ansible.play(MOTD)
    (site.ansible / "site.yml").rename(site.ansible / "baseline.yml")
    site.ansible.play(second)
    site.commit("one")


def without_database(site):
    return site.config(PLAYBOOKS + NO_DNS % free_port())


def as_rendered(world, proposal):
    """The card's text in Slack and in Discord, each within its limits."""
    message = card(proposal, world.ctx.estate)
    blocks, embeds = slack.message(message, {})["blocks"], discord.embeds(message)
    block_kit.check(blocks, "a card")
    assert sum(map(len, embeds)) <= 6000
    return block_kit.text_of(blocks), "\n".join(embed.description for embed in embeds)


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_one_approval_runs_to_the_copy_which_is_confirmed_on_its_own(
    tmp_path, make_world, stack, postgres
):
    sshd = await stack.enter_async_context(open_sshd(tmp_path / "sshd"))
    site, answer = stack.enter_context(Site(tmp_path, connection=sshd.variables())), {"status": 502}
    write_playbooks(site, NEEDS_MOTD + CONF)
    old, new = postgres.create("CREATE TABLE users AS SELECT 1"), postgres.create()
    (tmp_path / ".env").write_text(f"NEW={postgres.url(new)}\nOLD={postgres.url(old)}")
    world = await make_world(
        site.config(f"""{PLAYBOOKS}
domains.localhost = {{ expect = "127.0.0.1", {await front(stack, tmp_path, answer)} }}
database = {{ url_from = "NEW", source_from = "OLD", programs = "{postgres.programs}" }}
""")
    )
    whole = await propose(world, f"{WHOLE} wait=0")
    pinned = json.loads(whole.plan.order.saved)["commit"]
    assert (whole.state, whole.tier) == ("pending", "approval")
    assert whole.plan.addresses == ["converge baseline", "converge app", "deploy"]
    for shown in (*as_rendered(world, whole), plan_text.whole(whole.plan)):
        for words in (
            *("Write the motd", "welcome", "Can't be previewed yet", "there is no motd"),
            *(pinned[:9], "POINT OF NO RETURN", "overwrites nothing", "localhost → 127.0.0.1"),
        ):
            assert words in shown
        assert all(f"{postgres.port}/{name}" in shown.replace("\\", "") for name in (old, new))
        assert "SECRET" not in shown

    site.commit("pushed meanwhile")
    postgres.sql(new, "CREATE TABLE users AS SELECT 2")
    ran = await approved(world, whole, "paused")
    assert site.ansible.on("web1", "conf").read_text() == "workers=4" and site.serving() == ["one"]
    assert not site.ansible.on("other").exists() and postgres.sql(new, "TABLE users") == "2"
    assert "confirm the point of no return" in ran.note and sshd.logins
    assert "converge baseline: A fresh check" in ran.receipt.output
    assert "workers=4" in ran.receipt.output and "sha256" in ran.receipt.output

    copy = await world.proposal(ran.replaced_by)
    assert (copy.state, copy.tier) == ("pending", "break_glass")
    assert copy.plan.caution.startswith("POINT OF NO RETURN")
    assert await world.refused(ANA, f"approve {copy.id}") == "break_glass_required"
    copied = await world.break_glass(copy.id)
    assert copied.state == "unverified" and postgres.sql(new, "TABLE users") == "1"
    assert copied.receipt.error.startswith("The data is copied.")
    assert "route is down: HTTP 502" in copied.receipt.error

    answer["status"] = 200
    postgres.sql(new, "INSERT INTO users VALUES (3)")
    last = await approved(world, await propose(world, f"resume {copied.id}"))
    assert "verified for localhost" in last.note
    assert postgres.sql(new, "SELECT count(*) FROM users") == "2"
    assert await world.refused(OLGA, f"resume {ran.id}") == "wrong_state"


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_the_copy_waits_for_a_person_even_if_routine_and_then_runs_on_to_dns(
    tmp_path, make_world, stack, postgres
):
    site = stack.enter_context(Site(tmp_path))
    site.commit("one")
    old, new = postgres.create("CREATE TABLE users AS SELECT 1"), postgres.create()
    (tmp_path / ".env").write_text(f"NEW={postgres.url(new)}\nOLD={postgres.url(old)}")
    keys = await front(stack, tmp_path, {"status": 200})
    target = site.target(f"""
domains.localhost = {{ expect = "127.0.0.1", {keys} }}
database = {{ url_from = "NEW", source_from = "OLD", programs = "{postgres.programs}" }}
""")
    world = await make_world(team(prod='bound.recoverable = "service"') + target)
    ran = await approved(world, await propose(world, WHOLE), "paused")
    copy = await world.proposal(ran.replaced_by)
    asked = await propose(world, f"{WHOLE} start=migrate-database")
    for each in (copy, asked):
        assert (each.state, each.tier) == ("pending", "routine") and each.plan.needs_reading
    assert copy.plan.addresses[-1].endswith("Wait up to 30m for you to change DNS")

    await world.ok(ANA, "freeze prod 1h launch")
    assert await world.refused(ANA, f"approve {copy.id}") == "frozen"
    await world.ok(ANA, "unfreeze prod")
    done = await approved(world, copy)
    assert postgres.sql(new, "TABLE users") == "1" and "verified for localhost" in done.note
    assert done.replaced_by is None and done.receipt.rest is None

    site.commit("bad")
    bad = await approved(world, await propose(world, WHOLE), "unverified")
    assert bad.receipt.undone and site.serving() == ["one"] and bad.replaced_by is None


@pytest.mark.slow
@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("second", "why"),
    [
        (CONF + MOTD.replace("welcome", ""), "the card didn't show web1: Write the motd"),
        (NEEDS_MOTD + CONF + "  delegate_to: other", "it also acts on other"),
        (NEEDS_MOTD + "- file: {path: '{{ home }}/data', state: absent}", "it can't be undone"),
        (NEEDS_MOTD + CONF.replace("conf,", "forbidden,"), "it doesn't pass the policy rules"),
    ],
    ids=["change", "host", "envelope", "policy"],
)
async def test_a_part_that_goes_beyond_the_card_is_asked_about(
    tmp_path, make_world, stack, second, why
):
    site = stack.enter_context(Site(tmp_path))
    write_playbooks(site, second)
    site.ansible.on("web1", "data").mkdir()
    site.ansible.on("web1", "data/rows").write_text("kept")
    rules = policy(run=("sh", "-c", "! grep -q forbidden"))
    world = await make_world(without_database(site) + rules)
    ran = await approved(world, await propose(world, WHOLE), "paused")
    assert f"converge app needs another approval, since {why}" in ran.note
    assert site.ansible.on("web1").read_text() == "welcome"
    assert sorted(it.name for it in site.ansible.on("web1", ".").iterdir()) == ["data", "motd"]

    rest = await world.proposal(ran.replaced_by)
    assert rest.state == "pending"
    assert (rest.tier == "break_glass") == ("undone" in why)
    assert bool(rest.plan.denied_by) == ("policy" in why)


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_code_with_no_preview_is_bound_and_a_failure_can_be_resumed(
    tmp_path, make_world, stack
):
    site = stack.enter_context(Site(tmp_path))
    write_playbooks(site, CONF)
    site.ansible.on("web1", "conf").mkdir()
    world = await make_world(without_database(site))
    whole = await propose(world, WHOLE)
    assert whole.plan.script.sections[-1].title == "4. dns, POINT OF NO RETURN"
    site.ansible.edit("workers=4", "workers=8")
    stale = await approved(world, whole, "superseded")
    assert not site.ansible.on("web1").exists()

    failed = await approved(world, await world.proposal(stale.replaced_by), "failed")
    for shown in as_rendered(world, failed):
        assert all(words in shown for words in ("To go back", "resume", "it is a folder", "Done"))
    assert failed.receipt.steps["converge baseline"] == "done" and not site.root().exists()

    site.ansible.on("web1", "conf").rmdir()
    rest = await propose(world, f"resume {failed.id}")
    assert rest.plan.addresses == ["converge app", "deploy"]
    dns = await world.proposal((await approved(world, rest, "paused")).replaced_by)
    assert dns.state == "pending" and dns.plan.caution.startswith("POINT OF NO RETURN")
    assert site.serving() == ["one"]


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("version", ["bad at /ready", "bad at /home"])
async def test_a_first_deploy_that_failed_is_not_skipped_on_the_way_to_the_point_of_no_return(
    tmp_path, make_world, stack, version
):
    site = stack.enter_context(Site(tmp_path))
    site.commit(version)
    world = await make_world(site.config(NO_DNS % free_port()))
    failed = await approved(world, await propose(world, WHOLE), "unverified")
    rest = await propose(world, f"resume {failed.id}")
    assert rest.plan.addresses == ["deploy"]
    assert "This build is live on web1, but isn't healthy." in plan_text.whole(rest.plan)

    (site.root() / "current/VERSION").write_text("mended")
    site.restart("web1")
    assert (await propose(world, WHOLE)).plan.caution.startswith("POINT OF NO RETURN")


async def test_a_cutover_that_an_earlier_release_paused_goes_on_at_its_part(
    tmp_path, make_world, stack
):
    world = await make_world(without_database(stack.enter_context(Site(tmp_path))))
    saved = (
        f'{{"commit": "{"a" * 40}", '
        '"parts": ["converge baseline", "converge app", "deploy", "dns"], "done": 3}'
    )
    order = Order("cutover", {"ref": "main"}, saved)
    async with world.session() as session:
        plan = await session.preview(order)
    assert plan.order == order and "Part 4 of 4: dns." in plan.caution


async def test_a_card_with_many_long_parts_keeps_the_point_of_no_return_and_who_approves(world):
    await world.drift()
    proposal, long = await world.proposal(), "a long line of a diff\n" * 200
    parts = [Section(f"{n}. converge p{n}", "It runs. " * 100, long, long) for n in range(1, 31)]
    last = [Section("31. copy, POINT OF NO RETURN", "It copies."), Section("32. dns", "You do it.")]
    plan = replace(proposal.plan, script=Script((), (), sections=(*parts, *last)))
    for shown in as_rendered(world, replace(proposal, plan=plan)):
        assert all(words in shown for words in ("POINT OF NO RETURN", "Cut short", "Needs"))
        assert "doesn't fit" not in shown
    assert plan_text.whole(plan).count(long.strip()) == 30
