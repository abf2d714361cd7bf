"""Plays on other hosts than those that drifted, and patterns that have lost their hosts."""

import json

import pytest

from driftgate_core.errors import BackendError
from tests.support.fakes import words
from tests.support.playbooks import Playbook, fix, look, watching
from tests.support.world import OLGA

MOTD = {"name": "Motd", "put": {"name": "motd", "content": "welcome"}}
slow = pytest.mark.slow


def play(name, hosts, *tasks):
    logged = {"name": name, "raw": f"echo {name} >> {{{{ playbook_dir }}}}/../log"}
    return {"name": name, "hosts": hosts, "gather_facts": False, "tasks": tasks or [logged]}


@pytest.fixture
def book(tmp_path):
    book = Playbook(tmp_path / "book")
    book.hosts("web1", "web2", "lb1", groups={"web": ["web1", "web2"], "lb": ["lb1"], "none": []})
    book.on("web2").write_text("welcome")
    return book


def around_web(book, before, after):
    return book.write(json.dumps([before, play("Web", "web", MOTD), after]))


@pytest.mark.slow
async def test_the_plays_around_a_fix_run_with_it_and_are_on_its_card(make_world, book, tmp_path):
    around_web(book, play("Drain", "localhost"), play("Enable", "lb"))
    world = await watching(make_world, book)
    await world.scan()
    card = words(world.chat.top()[0])
    assert "runs on 3 hosts: lb1, localhost, web1." in card and "“Drain”, “Enable”" in card
    assert "Drain (on localhost)" in card and "Enable (on lb1)" in card
    assert (await world.approve()).state == "verified"
    assert (tmp_path / "log").read_text().split() == ["Drain", "Enable"]


@slow
async def test_the_hosts_of_such_a_play_are_in_the_digest_and_the_envelope(
    make_world, book, tmp_path
):
    """The group's name is in a file that the digest doesn't cover."""
    (tmp_path / "group").write_text("lb")
    hosts = "{{ lookup('pipe', 'cat ' ~ playbook_dir ~ '/../gr*p') }}"
    around_web(book, play("Drain", hosts), play("Enable", hosts))
    world = await watching(make_world, book, "max_hosts = 1")
    plan = (await look(world, ["web1: Motd"])).plan
    assert plan.envelope.impact == "fleet"
    (tmp_path / "group").write_text("web2")
    assert (await look(world, ["web1: Motd"])).plan.digest != plan.digest


@slow
async def test_a_play_with_nothing_to_do_is_named_unless_the_fix_reaches_into_it(make_world, book):
    book.on("lb1").write_text("welcome")
    book.write(json.dumps([play("Web", "web", MOTD), play("Balancer", "lb", MOTD)]))
    world = await watching(make_world, book)
    reach = (await look(world)).plan.reach
    assert "1 host: web1." in reach and "nothing to do there: the play “Balancer”" in reach
    drain = {"raw": "true", "delegate_to": "lb1"}
    book.write(json.dumps([play("Web", "web", drain, MOTD), play("Balancer", "lb", MOTD)]))
    assert "2 hosts: lb1, web1." in (await look(world)).plan.reach


@slow
async def test_a_play_that_cannot_run_stops_the_fix(make_world, book):
    around_web(book, play("Drain", "lb", {"fail": {}}), play("Enable", "lb"))
    world = await watching(make_world, book)
    assert "lb1 failed the check" in (await look(world)).plan.caution
    with pytest.raises(BackendError, match="Nothing was run: the play “Drain” can't run"):
        await fix(world)
    assert not book.on("web1").exists()


@slow
async def test_a_limit_must_say_whether_localhost_is_in_it(make_world, book):
    around_web(book, play("Drain", "localhost"), play("Enable", "lb"))
    with pytest.raises(BackendError, match="leaves out the play “Drain”, on localhost"):
        await fix(await watching(make_world, book, 'limit = "web"'))
    assert not book.on("web1").exists()


@slow
@pytest.mark.parametrize(
    ("limit", "left_out", "log"),
    [("web,localhost", "play “Enable”", "Drain\n"), ("web,!localhost", "“Drain”, “Enable”", "")],
)
async def test_plays_outside_the_limit_are_a_caution(
    make_world, book, tmp_path, limit, left_out, log
):
    (tmp_path / "log").touch()
    around_web(book, play("Drain", "localhost"), play("Enable", "lb"))
    world = await watching(make_world, book, f'limit = "{limit}"')
    await world.scan()
    done = await world.approve()
    assert done.state == "verified" and left_out in done.plan.caution
    assert (tmp_path / "log").read_text() == log


@slow
async def test_a_failed_fix_names_the_plays_that_it_did_not_get_to(make_world, book):
    book.write(json.dumps([play("Web", "web", MOTD, {"raw": "false"}), play("Enable", "lb")]))
    world = await watching(make_world, book)
    with pytest.raises(BackendError, match="It didn't get to the play “Enable”") as failed:
        await fix(world)
    assert "Left undone: lb1: Enable (step)." in str(failed.value)
    assert [it.address for it in (await look(world)).unmanaged] == ["lb1: unfinished run"]


@slow
async def test_a_host_that_a_play_on_localhost_adds_can_be_fixed(make_world, book):
    book.on("new").parent.mkdir()
    adds = play("Find", "localhost", {"add_host": {"name": "new", "groups": "found"}})
    book.write(json.dumps([adds, play("Web", "web", MOTD), play("New", "found", MOTD)]))
    world = await watching(make_world, book)
    await world.scan()
    assert (await world.approve()).state == "verified" and book.on("new").exists()


async def test_what_a_pattern_names_and_the_inventory_has_lost_is_a_gap(make_world, book):
    patterns = ["web:db", ["web2", "web7"], "web,none", "web:!none", "web:!canary", "web:&prod"]
    book.write(json.dumps([play(str(n), it, MOTD) for n, it in enumerate(patterns)]))
    survey = await look(await watching(make_world, book, 'limit = "web,none"'))
    assert [gap.removesuffix(": the inventory has no such hosts") for gap in survey.unchecked] == [
        "“db” in the play “0”",
        "“web7” in the play “1”",
        "“none” in the play “2”",
        "“canary” in the play “4”",
        "the play “5”, which matches no host: the inventory has none for “prod”",
        "“none” in the limit",
    ]


@slow
async def test_a_step_for_only_the_other_hosts_of_a_play_is_a_caution(make_world, book):
    drain = {"name": "Drain", "raw": "true", "when": "'lb' in group_names"}
    first = play("First", "lb:web", drain, {"name": "Everywhere", "raw": "true"})
    book.write(json.dumps([first, play("Web", "web", MOTD)]))
    plan = (await look(await watching(make_world, book))).plan
    assert "only on hosts outside this fix: Drain (on lb1)." in plan.caution


@slow
async def test_a_play_whose_only_work_is_muted_drift_is_left_out(make_world, book):
    setting = {**MOTD, "notify": "Restart", "register": "motd"}
    reload = {"raw": "true", "when": "motd is changed"}
    balancer = play("Balancer", "lb", setting, reload)
    balancer["handlers"] = [{"name": "Restart", "raw": "touch {{ home }}/restarted"}]
    book.write(json.dumps([play("Web", "web", MOTD), balancer]))
    book.on("web1").write_text("welcome")
    world = await watching(make_world, book)
    await world.scan()
    await world.ok(OLGA, "mute F1 it is meant")
    book.on("web1").write_text("edited")
    await world.scan()
    done = await world.approve(2)
    assert done.state == "verified" and done.plan.addresses == ["web1: Motd"]
    assert "wasn't asked for: the play “Balancer”" in done.plan.reach
    assert not book.on("lb1").exists() and not book.on("lb1", "restarted").exists()
