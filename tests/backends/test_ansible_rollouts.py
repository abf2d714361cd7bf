"""`serial` plays: the batches on the card, and the stop at the first host that isn't verified."""

import asyncio
import json
from unittest.mock import Mock

import pytest
from ansible.utils.helpers import pct_to_int

from driftgate_adapters.backends.ansible import batches
from driftgate_adapters.backends.ansible.batch_check import BatchCheck
from driftgate_adapters.backends.ansible.report import Batch, Report
from driftgate_adapters.backends.ansible.rollout import Rollout
from driftgate_core.errors import RolloutStopped
from driftgate_core.redaction import Redactor
from tests.support.fakes import words
from tests.support.playbooks import Playbook, fix, open_addresses, watching

WEB = ["web1", "web2", "web3", "web4"]
MOTD = {"name": "Motd", "put": {"name": "motd", "content": "welcome"}}
slow, long = pytest.mark.slow, pytest.mark.timeout(600)


def logs(name, text, **keys):
    return {"name": name, "raw": f"echo {text} >> {{{{ playbook_dir }}}}/../log", **keys}


def play(name, hosts, *tasks, **keys):
    return {"name": name, "hosts": hosts, "gather_facts": False, "tasks": tasks, **keys}


def on(host, command, **keys):
    return {"name": "Meddle", "raw": command, "when": f"inventory_hostname == '{host}'", **keys}


@pytest.fixture
def book(tmp_path):
    return Playbook(tmp_path / "book").hosts(*WEB, "lb1", groups={"web": WEB})


@pytest.mark.parametrize(
    ("sizes", "lengths"),
    [("2", "2 2 1"), ("1 50%", "1 2 2"), ("10%", "1 1 1 1 1"), ("1 0", "1 4"), ("9", "5")],
)
def test_sizes_are_numbers_percentages_or_a_list_of_them(sizes, lengths):
    found = list(batches.split("abcde", sizes.split()))
    assert [str(len(batch)) for batch in found] == lengths.split() and "".join(found) == "abcde"


def test_a_percentage_rounds_as_it_does_in_ansible():
    for hosts in (3, 7, 50, 100):
        for size in (f"{percent}%" for percent in range(1, 101)):
            assert len(next(batches.split(["a"] * hosts, [size]))) == pct_to_int(size, hosts)


async def test_a_result_that_cannot_be_read_stops_the_later_batches(tmp_path):
    run = Mock(report=Report(Redactor()), newly_undone=list)
    run.report.feed('{"driftgate": "result"}')
    check = BatchCheck(Mock(), run, (), (), {}, run.report, {}, Mock())
    rollout = Rollout(tmp_path / "answers", check)
    async with rollout.answering():
        rollout.batch_ended(Batch("play", ["web1"], ["web2"], [], last=False))
        with (tmp_path / "answers").open("rb", 0) as pipe:
            assert await asyncio.to_thread(pipe.readline) == b"stop\n"
    assert "can't read this Ansible's results" in rollout.summary({}, [])[-1]


@slow
@long
async def test_the_batches_on_the_card_are_those_that_run(make_world, book, tmp_path):
    """Each motd needs a fact of web1, which a check of a later batch alone doesn't have."""
    fact = {"set_fact": {"greeting": "welcome"}}
    motd = {**MOTD, "put": {"name": "motd", "content": "{{ hostvars.web1.greeting }}"}}
    batch = "{{ ansible_play_batch | join('+') }}"
    once = logs("Drain", batch, run_once=True, delegate_to="lb1")
    web = play("Web", "web", fact, once, motd, serial=[1, "50%"], order="shuffle")
    first, last = (play(name, "localhost", logs(name, name)) for name in ("Before", "After"))
    world = await watching(make_world, book.write(json.dumps([first, web, last])))
    await world.run("run playbook network")
    assert "“Web” runs in 3 batches: web1 → web2, web3 → web4." in words(world.chat.top()[0])
    done = await world.approve()
    assert done.state == "verified", (done.note, done.receipt.error)
    assert (tmp_path / "log").read_text().split() == [
        "Before",
        "web1",
        "web2+web3",
        "web4",
        "After",
    ]


@slow
@long
async def test_a_fix_stops_at_a_host_that_still_differs(make_world, book, tmp_path):
    """Ansible itself would go on, since nothing fails."""
    web = play("Web", "web", MOTD, on("web3", "echo edited > {{ home }}/motd"), serial=1)
    book.write(json.dumps([web, play("After", "localhost", logs("After", "After"))]))
    book.on("web2").write_text("welcome")
    world = await watching(make_world, book)
    await world.scan()
    assert "runs in 3 batches: web1 → web3 → web4." in words(world.chat.top()[0])
    done = await world.approve()
    assert done.state == "failed" and "stopped at a host that wasn't verified" in done.note
    assert done.receipt.error.splitlines()[:5] == [
        "Done: web1.",
        "Stopped at: web3.",
        "Not reached: web4, localhost.",
        "web3: a new check still shows a difference in “Motd”.",
        "It didn't get to the play “After”.",
    ]
    assert not book.on("web4").exists() and not (tmp_path / "log").exists()
    assert await open_addresses(world) == ["localhost: unfinished run", "web3: Motd", "web4: Motd"]
    assert 'ignore = ["*: Motd"]' in done.receipt.advice and await world.states() == ["failed"]


@slow
@long
@pytest.mark.parametrize(
    ("keys", "why"), [({}, "“Meddle” failed."), ({"ignore_errors": True}, "ignore_errors let")]
)
async def test_one_failure_in_a_batch_stops_the_later_ones(make_world, book, keys, why):
    book.write(json.dumps([play("Web", "web", MOTD, on("web2", "false", **keys), serial=2)]))
    with pytest.raises(RolloutStopped, match=why) as stopped:
        await fix(await watching(make_world, book))
    assert str(stopped.value).splitlines()[:3] == [
        "Stopped at: web2.",
        "Ran in the same batch, and not checked again: web1.",
        "Not reached: web3, web4.",
    ]
    assert [book.on(host).exists() for host in WEB] == [True, True, False, False]


@slow
@long
async def test_later_plays_and_ignored_tasks_dont_hold_a_batch_back(make_world, book):
    stamp = {"name": "Stamp", "debug": {"msg": ""}, "changed_when": True}
    later = play("Later", "web", {"name": "Issue", "put": {"name": "issue", "content": "x"}})
    book.write(json.dumps([play("Web", "web", MOTD, stamp, serial=3), later]))
    await fix(await watching(make_world, book, 'ignore = ["*: Stamp"]'))
    assert all(book.on(host, name).exists() for host in WEB for name in ("motd", "issue"))
