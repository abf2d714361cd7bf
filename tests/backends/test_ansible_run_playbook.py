"""`run playbook`: the whole playbook as an action, narrowed by tags and hosts."""

import json

import pytest

from tests.support.fakes import words
from tests.support.playbooks import Playbook, open_addresses, watching
from tests.support.world import OLGA

slow, long = pytest.mark.slow, pytest.mark.timeout(600)


def put(name, *tags):
    return {"name": name.title(), "put": {"name": name, "content": "right"}, "tags": tags}


def touch(name, *tags):
    return {"name": name.title(), "raw": f"touch {{{{ home }}}}/{name}", "tags": tags}


def play(hosts, *tasks):
    return {"hosts": hosts, "gather_facts": False, "tasks": tasks}


@pytest.fixture
def book(tmp_path):
    groups = {"web": ["web1", "web2"], "eu": ["web2", "db1"]}
    book = Playbook(tmp_path / "book").hosts("web1", "web2", "db1", groups=groups)
    book.on("localhost").parent.mkdir()
    return book


def files(book):
    return sorted(f"{it.parent.name}/{it.name}" for it in book.on("").parent.glob("*/*"))


async def refusal(world, parameters):
    return str((await world.say(OLGA, f"run playbook network {parameters}")).refusal)


@slow
@long
async def test_it_runs_what_check_mode_cannot_preview_and_closes_what_it_mends(make_world, book):
    book.write(json.dumps([play("web", put("motd"), touch("migrate"))]))
    book.on("web1").write_text("right")
    world = await watching(make_world, book)
    await world.scan()
    assert await open_addresses(world) == ["web2: Motd"]
    asked = await world.run("run playbook network")
    assert asked.state == "pending" and asked.plan.addresses == ["web2: Motd", "web1"]
    assert (asked.plan.envelope.reversibility, asked.plan.envelope.impact) == (
        "recoverable",
        "tenant",
    )
    assert "Runs without a preview: Migrate (on web1, web2)" in words(world.chat.top()[1])
    done = await world.approve(2)
    assert done.state == "verified" and "no difference in 2 tasks" in done.note
    assert "can't show the effect of: Migrate (on web1, web2)." in done.note
    assert files(book) == ["web1/migrate", "web1/motd", "web2/migrate", "web2/motd"]
    assert await open_addresses(world) == []
    assert await world.states() == ["noop", "verified"]


@slow
@long
async def test_tags_and_hosts_only_narrow_the_targets_own(make_world, book):
    web = play(
        "all",
        put("both", "app", "config"),
        put("app", "app"),
        put("config", "config"),
        put("skipped", "app", "config", "risky"),
    )
    book.write(json.dumps([play("localhost", touch("announce", "always")), web]))
    own = 'limit = "web,localhost"\ntags = "app"\nskip_tags = "risky"'
    world = await watching(make_world, book, own)
    await world.run("run playbook network tags=Config hosts=EU")
    assert "The tasks tagged config or always run on 2 hosts" in words(world.chat.top()[0])
    assert (await world.approve()).state == "verified"
    assert files(book) == ["localhost/announce", "web2/both"]
    assert await open_addresses(world) == ["web1: App", "web1: Both", "web2: App"]


@slow
@long
async def test_an_unknown_name_is_refused_with_those_that_would_work(make_world, book):
    book.write(json.dumps([play("web1", put("motd", "config"), touch("wipe", "never", "wipe"))]))
    world = await watching(make_world, book, 'limit = "web"')
    assert "“wipe”. It has config." in await refusal(world, "tags=config,wipe")
    assert "tag “all”" in await refusal(world, "tags=all")
    assert "It has all, eu, web, web1, web2." in await refusal(world, "hosts=db1")
    assert "No task would run on web2" in await refusal(world, "hosts=web1, web2")
    assert await world.states() == [] and files(book) == []


@pytest.mark.parametrize("value", ["--check", "web*", "!web1", "web1,&eu", "~web", "{{ x }}", ","])
@pytest.mark.parametrize("key", ["hosts", "tags"])
async def test_a_flag_or_pattern_is_no_name(make_world, book, key, value):
    world = await watching(make_world, book.play())
    assert f"{key} should be names of" in await refusal(world, f"{key}={value}")


@slow
@long
async def test_the_envelope_and_the_digest_follow_what_is_chosen(make_world, book):
    wipe = {"name": "Wipe", "raw": "rm -r {{ home }}/data", "tags": ["wipe"]}
    book.write(json.dumps([play("all", touch("migrate", "a", "b"), wipe)]))
    world = await watching(make_world, book, "max_hosts = 2")
    whole, a, b = [
        (await world.run(f"run playbook network {it}")).plan
        for it in ("", "tags=a hosts=web1", "tags=b hosts=web1")
    ]
    assert (whole.envelope.reversibility, whole.envelope.impact) == ("irreversible", "fleet")
    assert (a.envelope.reversibility, a.envelope.impact) == ("recoverable", "service")
    assert a.digest != b.digest
    done = await world.approve(2)
    assert done.state == "unverified" and "no check can show its effect" in done.note
    assert files(book) == ["web1/migrate"]


@slow
@long
async def test_a_run_that_leaves_a_difference_is_not_verified(make_world, book):
    book.write(json.dumps([play("web1", put("motd"), {"raw": "echo wrong > {{ home }}/motd"})]))
    book.on("web1").write_text("right")
    world = await watching(make_world, book)
    await world.run("run playbook network")
    done = await world.approve()
    assert done.state == "unverified" and done.receipt.error.startswith("web1: Motd.")
    assert await open_addresses(world) == ["web1: Motd"]


async def test_a_runbook_of_that_name_takes_its_place(make_world, book, tmp_path):
    runbook = f"""
[runbooks.playbook]
description = "Our own."
targets = ["network"]
reversibility = "lossless"
impact = "one"
steps = [{{ run = ["touch", "{tmp_path}/ran"] }}]
verify = [{{ run = ["true"] }}]
"""
    world = await watching(make_world, book.write("[]"), runbook)
    assert [it.summary for it in world.ctx.estate.targets["network"].actions] == ["Our own."]
    assert (await world.run("run playbook network")).state == "verified"
    assert (tmp_path / "ran").exists()
