"""From drift to a verified fix, with the real ansible-playbook."""

import asyncio

import pytest

from driftgate_core.errors import BackendError
from tests.support.fakes import words
from tests.support.playbooks import Playbook, fix, look, watching
from tests.support.processes import eventually, free_port, is_alive
from tests.support.sshd import Sshd, open_sshd
from tests.support.world import ANA, OLGA, team

PUT_MOTD = """
- name: Motd
  put: {name: motd, content: welcome}
"""


async def test_a_hand_edit_is_put_back(make_world, tmp_path):
    book = Playbook(tmp_path / "book").play(
        """
        - name: Motd
          put: {name: motd, content: "welcome\\n"}
          notify: Reload
        - name: Count the runs
          raw: echo run >> {{ home }}/runs
        """,
        keys="handlers: [{name: Reload, raw: 'touch {{ home }}/reloaded'}]",
    )
    book.on("web1").write_text("edited\n")
    world = await watching(make_world, book)
    assert (await world.scan()).result == "drifted"
    card = words(world.chat.top()[0])
    assert "- motd:1: edited" in card and "+ motd:1: welcome" in card
    assert "Also runs: web1: Reload" in card and "no automatic revert" in card
    assert "Runs without a preview: Count the runs (on web1)" in card
    assert "The whole playbook runs on 1 host: web1." in card
    assert "Affects a service and can be undone" in card
    assert book.on("web1").read_text() == "edited\n" and not book.on("web1", "runs").exists()

    proposal = await world.approve()
    assert proposal.state == "verified" and "edited" in proposal.receipt.snapshot["web1: Motd"]
    assert book.on("web1").read_text() == "welcome\n" and book.on("web1", "reloaded").exists()
    assert book.on("web1", "runs").read_text() == "run\n"
    reply = words((await world.ok(OLGA, "targets")).message)
    assert "clean" in reply and "Not checked: Count the runs" in reply
    assert not list((tmp_path / "tmp").iterdir())


async def test_a_fix_over_ssh(make_world, tmp_path, stack):
    sshd = await stack.enter_async_context(open_sshd(tmp_path / "sshd"))
    book = Playbook(tmp_path / "book").play(
        '- {name: Motd, lineinfile: {path: "{{ home }}/motd", regexp: ^say, line: say welcome}}'
    )
    book.hosts("web1", variables={"web1": sshd.variables()})
    book.on("web1").write_text("say edited\n")
    world = await watching(make_world, book)
    await world.scan()
    assert (await world.approve()).state == "verified" and sshd.logins >= 4
    assert book.on("web1").read_text() == "say welcome\n"


@pytest.mark.slow
async def test_only_the_drifted_hosts_are_converged(make_world, tmp_path):
    """`db` is a group too, `a:b` reads as two hosts, and a task's name is its first host's."""
    book = Playbook(tmp_path / "book").play("""
        - name: "Motd: @here on {{ inventory_hostname }}"
          put: {name: motd, content: welcome}
        - {name: Mark, raw: "touch '{{ home }}/ran'"}
        - {name: Migrate, raw: "touch '{{ home }}/migrated'", run_once: true, register: once}
        - {name: Then, put: {name: then, content: x}, when: once.rc is defined}
        """)
    book.hosts("a", "db", "a:b", groups={"db": ["a"]})
    book.on("a").write_text("welcome")
    world = await watching(make_world, book)
    plan = (await world.scan()).survey.plan
    assert [address.partition(": ")[0] for address in plan.addresses] == ["a:b", "db"]
    assert plan.envelope.impact == "tenant"
    assert set(plan.unchecked) == {
        "Mark (on a:b, db)",
        "Migrate (on one of the hosts)",
        "Then (on a:b, db)",
    }
    assert (await world.approve()).state == "verified"
    assert [book.on(host, "ran").exists() for host in ("a", "db", "a:b")] == [False, True, True]


async def test_too_many_hosts_take_break_glass_and_delegates_count(make_world, tmp_path):
    book = Playbook(tmp_path / "book", ["web1", "web2", "web3"]).play(
        PUT_MOTD
        + """
- name: Drain
  raw: "true"
  delegate_to: "{{ item }}"
  loop: [web2, web3]
  when: inventory_hostname == 'web1'
""",
        keys="strategy: free",
    )
    world = await watching(make_world, book, "max_hosts = 2")
    assert (await world.scan()).survey.plan.envelope.impact == "fleet"
    assert await world.refused(ANA, "approve 1") == "break_glass_required"
    plan = (await look(world, ["web2: Motd"])).plan
    assert (plan.addresses, plan.envelope.impact) == (["web2: Motd"], "service")
    plan = (await look(world, ["web1: Motd"])).plan
    assert plan.envelope.impact == "fleet" and "Some tasks act on web2, web3." in plan.reach


async def test_a_host_that_is_down_or_failing_hides_nothing_about_the_others(make_world, tmp_path):
    """Each failure ends the playbook early, and `down` is also the name of the others' group."""
    book = Playbook(tmp_path / "book").play(
        """
- {name: Reach, raw: "true", check_mode: false, changed_when: false}
- {name: Sane, fail: {msg: disk is full}, when: inventory_hostname == 'broken'}
"""
        + PUT_MOTD,
        keys="serial: 1\nany_errors_fatal: true",
    )
    closed = Sshd(tmp_path, free_port(), "nobody").variables()
    book.hosts("down", "broken", "web1", groups={"down": ["web1"]}, variables={"down": closed})
    world = await watching(make_world, book)
    scanned = await world.scan()
    assert scanned.result == "error" and "Connection refused" in scanned.error
    assert "down: unreachable" in scanned.error
    assert "broken: “Sane” failed. disk is full" in scanned.error
    assert (await world.proposal()).plan.addresses == ["web1: Motd"]


async def test_a_run_that_differs_on_fewer_hosts_is_not_started(make_world, tmp_path):
    book = Playbook(tmp_path / "book", ["web1", "web2"]).play(
        "- {name: Peers, put: {name: peers, content: \"{{ ansible_play_hosts | join(' ') }}\"}}"
    )
    book.on("web1", "peers").write_text("web1 web2")
    with pytest.raises(BackendError, match="Nothing was run: on web2 alone"):
        await fix(await watching(make_world, book))
    assert not book.on("web2", "peers").exists()


@pytest.mark.slow
async def test_cancel_stops_the_running_task_and_says_how_far_it_got(make_world, tmp_path):
    book = Playbook(tmp_path / "book").play(
        PUT_MOTD
        + """
- {name: Slow, shell: "echo $$ > {{ home }}/pid; exec sleep 600", when: not ansible_check_mode}
- {name: Last, put: {name: last, content: done}}
"""
    )
    world = await make_world(team(top='lease = "3s"') + book.target())
    await world.scan()
    await world.ok(ANA, "approve 1")
    running = asyncio.create_task(world.work())
    pid = book.on("web1", "pid")
    await eventually(lambda: pid.exists() and pid.read_text())
    await world.ok(OLGA, "cancel 1")
    await running
    card = words(world.chat.top()[0])
    assert await world.states() == ["failed"] and "Changed: web1: Motd" in card
    assert "partly changed: web1: Slow" in card and "Not started: web1: Last" in card
    await eventually(lambda: not is_alive(int(pid.read_text())), 10)
    assert not book.on("web1", "last").exists() and not list((tmp_path / "tmp").iterdir())
