"""A task that reports a change in every check, and that the target ignores."""

import pytest

from tests.support.playbooks import Playbook, look, open_addresses, watching

IGNORE = 'ignore = ["*: Stamp"]'
STAMP = """
- name: Stamp
  put: {name: "{{ item }}", content: "at {{ now() }}"}
  loop: [stamp, "stamp-{{ now().microsecond }}"]
  register: stamp
  notify: Reload
"""
HANDLERS = "handlers: [{name: Reload, raw: 'touch {{ home }}/reloaded'}]"
CONF = "- {name: Conf, put: {name: conf, content: new}}\n"
pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.fixture
def book(tmp_path):
    return Playbook(tmp_path / "book", hosts=("web1", "web2"))


async def test_it_runs_with_a_fix_and_neither_supersedes_nor_spoils_it(make_world, book):
    after_a_probe = """
- {name: Probe, raw: 'test -e {{ home }}/conf', register: probe,
   check_mode: false, changed_when: false, failed_when: false}
- {name: Conf, put: {name: conf, content: new}, when: probe.rc != 0}
- {name: Announce, raw: 'touch {{ home }}/announced', when: stamp is changed}
"""
    book.play(STAMP + after_a_probe, HANDLERS).on("web2", "conf").write_text("new")
    world = await watching(make_world, book, IGNORE)
    await world.scan()
    assert await open_addresses(world) == ["web1: Conf"]

    done = await world.approve()
    assert (done.id, done.state) == (1, "verified")
    assert [(each.suppression.address, each.included) for each in done.suppressed] == [
        ("web1: Stamp", True)
    ]
    assert "it runs, maybe with other values" in done.plan.changes[0].note
    assert [each.address for each in done.plan.side_effects] == ["web1: Reload"]
    assert {"Conf (on web1)", "Announce (on web1)"} <= set(done.plan.unchecked)
    assert all(book.on("web1", name).exists() for name in ("stamp", "reloaded", "announced"))
    assert not book.on("web2", "stamp").exists()
    assert await open_addresses(world) == []


async def test_the_digest_covers_its_code_and_its_namesake_stays_a_finding(make_world, book):
    namesake = "- {name: Stamp, put: {name: other, content: a}}\n"
    world = await watching(make_world, book.play(STAMP + namesake, HANDLERS), IGNORE)
    await world.scan()
    assert await open_addresses(world) == ["web1: Stamp (2)", "web2: Stamp (2)"]
    before = (await look(world)).plan.digest
    assert (await look(world)).plan.digest == before
    book.edit("at {{ now() }}", "on {{ now() }}")
    assert (await look(world)).plan.digest != before


async def test_one_that_really_runs_in_a_check_leaves_the_target_clean(make_world, book):
    book.play(STAMP + "  check_mode: false\n", HANDLERS)
    survey = await look(await watching(make_world, book, IGNORE))
    assert (survey.plan, survey.unmanaged, survey.error) == (None, (), None)


async def test_what_it_removes_is_still_bound_by_the_digest(make_world, book):
    clean_up = "- {name: Stamp, file: {path: '{{ home }}/cache', state: absent}}\n"
    book.hosts("web1").play(CONF + clean_up).on("web1", "cache").mkdir()
    book.on("web1", "cache/old").touch()
    world = await watching(make_world, book, IGNORE)
    before = (await look(world)).plan
    book.on("web1", "cache/new").touch()
    assert before.envelope.reversibility == "irreversible"
    assert (await look(world)).plan.digest != before.digest
