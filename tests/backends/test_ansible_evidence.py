"""What closes a finding or verifies a fix, and what must not."""

import pytest

from tests.support.playbooks import Playbook, look, open_addresses, watching
from tests.support.world import open_world, team, unseen

CONF = "- {name: Conf, put: {name: conf, content: new}, register: conf}\n"
MOTD = "- {name: Motd, put: {name: motd, content: welcome}}\n"
INSTALLED = (
    "- {name: Probe, raw: 'test -e {{ home }}/conf', register: probe,"
    " check_mode: false, changed_when: false, ignore_errors: true}\n"
)
slow = pytest.mark.slow


@pytest.fixture
def book(tmp_path):
    return Playbook(tmp_path / "book")


async def fixed(make_world, book):
    world = await watching(make_world, book)
    await world.scan()
    return world, await world.approve()


@pytest.mark.slow
async def test_a_failure_that_the_playbook_lets_pass_is_never_verified(make_world, book):
    book.play(
        CONF
        + """
- {name: Ignored, raw: "false", ignore_errors: true}
- {name: Excused, raw: "false", failed_when: false, changed_when: false}
- {name: Plugin, put: {name: ., content: a}, failed_when: false}
- {name: Hidden, put: {name: "{{ item }}", content: a}, loop: [.], failed_when: false, no_log: true}
- {name: Reload, raw: "false", when: conf is changed, register: reloaded, failed_when: false}
- {debug: {var: reloaded}}
- block: [{name: Rescued, raw: "false"}]
  rescue: [{debug: {}}]
"""
    )
    _, done = await fixed(make_world, book)
    assert done.state == "unverified"
    for name, by in {
        "Ignored": "ignore_errors",
        "Excused": "failed_when",
        "Plugin": "failed_when",
        "Hidden": "failed_when",
        "Reload": "failed_when",
        "Rescued": "a rescue",
    }.items():
        assert f"web1: {name} failed, and {by} let that pass." in done.receipt.error


@slow
async def test_a_probe_whose_answer_is_no_spoils_nothing(make_world, book):
    book.play(
        CONF
        + """
- {command: "false", register: a, failed_when: false, changed_when: false}
- {raw: "false", register: b, ignore_errors: true, check_mode: false, changed_when: false}
- {raw: "false", register: c, failed_when: false}
- {raw: "true", when: "c.rc | default(1) == 0"}
- {raw: "exit 3", register: d, failed_when: "d.rc not in [0, 3]"}
- {slurp: {src: "{{ home }}/none"}, register: e, failed_when: false}
- {include_vars: optional.yml, ignore_errors: true}
"""
    )
    world, done = await fixed(make_world, book)
    assert done.state == "verified" and "failed" not in done.receipt.steps.values()
    assert (await world.scan()).result == "clean"


@slow
async def test_a_handler_whose_failure_is_let_pass_is_left_undone(make_world, book):
    handlers = "handlers: [{name: Restart, raw: 'false', failed_when: false}]"
    world, done = await fixed(
        make_world, book.play(CONF.replace("register: conf", "notify: Restart"), handlers)
    )
    assert done.state == "unverified"
    assert await open_addresses(world) == ["web1: Restart (handler)"]


@slow
@pytest.mark.parametrize("keyword", ["failed_when: false", "ignore_errors: true"])
async def test_a_task_that_fails_in_the_check_closes_no_finding(make_world, book, keyword):
    world = await watching(make_world, book.play(CONF.replace("register: conf", keyword) + MOTD))
    book.on("web1").write_text("welcome")
    await world.scan()
    book.on("web1", "conf").mkdir()
    scanned = await world.scan()
    assert "Conf, which failed in the check (on web1)" in scanned.survey.unchecked
    assert await open_addresses(world) == ["web1: Conf"]


@slow
@pytest.mark.parametrize("action", ["debug: {}", "set_fact: {old: 1}", "assert: {that: true}"])
async def test_changed_when_on_a_task_that_does_nothing_is_a_check(make_world, book, action):
    check = f"- {{name: Stale, {action}, changed_when: probe.rc != 0, notify: Mend}}"
    book.play(INSTALLED + check, "handlers: [{name: Mend, raw: 'touch {{ home }}/conf'}]")
    world, done = await fixed(make_world, book)
    assert done.plan.addresses == ["web1: Stale"] and "a check" in done.plan.changes[0].note
    assert done.state == "verified" and not await open_addresses(world)


@slow
async def test_a_check_on_a_command_that_check_mode_skips_is_a_gap(make_world, book):
    book.play(
        MOTD
        + "- {name: Ask, raw: 'echo old', register: asked}\n"
        + "- {name: Stale, debug: {}, changed_when: \"'old' in asked.stdout | default('')\"}"
    )
    survey = await look(await watching(make_world, book))
    assert "Stale (on web1)" in survey.unchecked and "web1: Stale" not in survey.seen


GUARDED = {
    "task": "- {name: Conf, put: {name: conf, content: new}, when: WHEN}",
    "no_log": "- {name: Conf, put: {name: conf, content: new}, when: WHEN, no_log: true}",
    "item": "- {name: Conf, put: {name: '{{ item }}', content: new}, loop: [same, conf],"
    " when: item == 'same' or WHEN}",
    "include": "- {include_tasks: conf.yml, when: WHEN}",
    "end_host": "- {meta: end_host, when: not (WHEN)}\n" + CONF,
}


@pytest.mark.parametrize(
    "shape", [it if it == "item" else pytest.param(it, marks=slow) for it in GUARDED]
)
async def test_a_skip_closes_no_finding(make_world, book, shape):
    book.write(CONF, "conf.yml").play(MOTD + GUARDED[shape].replace("WHEN", "wanted"))
    book.on("web1").write_text("welcome")
    book.on("web1", "same").write_text("new")
    world = await watching(make_world, book.write("wanted: true", "host_vars/web1.yml"))
    await world.scan()
    book.write("wanted: false", "host_vars/web1.yml")
    scanned = await world.scan()
    assert scanned.result == "drifted" and scanned.survey.gap_over("web1: Conf")
    assert await open_addresses(world) == ["web1: Conf"]


@slow
@pytest.mark.parametrize("shape", GUARDED)
async def test_a_fix_that_makes_its_own_condition_false_is_verified(make_world, book, shape):
    book.write(CONF, "conf.yml").play(INSTALLED + GUARDED[shape].replace("WHEN", "probe.rc != 0"))
    book.on("web1", "same").write_text("new")
    world, done = await fixed(make_world, book)
    assert done.state == "verified" and not await open_addresses(world)


@slow
async def test_a_task_that_the_apply_skipped_too_is_not_verified(make_world, book):
    guarded = "- {name: Motd, put: {name: motd, content: welcome}, when: probe.rc != 0}"
    world, done = await fixed(make_world, book.play(CONF + INSTALLED + guarded))
    assert done.state == "unverified" and await open_addresses(world) == ["web1: Motd"]


@slow
async def test_a_finding_outlives_its_host_and_its_tag(make_world, book):
    book.hosts("web1", "web2").play(MOTD + CONF)
    for host in ("web1", "web2"):
        book.on(host).write_text("welcome")
    world = await watching(make_world, book, 'skip_tags = "later"')
    await world.scan()
    book.hosts("web1").edit("register: conf", "tags: later")
    assert (await world.scan()).result == "drifted"
    assert await open_addresses(world) == ["web1: Conf", "web2: Conf"]


@slow
async def test_a_finding_follows_its_task_to_a_new_name(make_world, book):
    world = await watching(make_world, book.play(CONF))
    await world.scan()
    book.edit("Conf", "Settings")
    await world.scan()
    assert await open_addresses(world) == ["web1: Conf", "web1: Settings"]
    assert (await world.approve(2)).state == "verified" and not await open_addresses(world)


@slow
async def test_a_task_that_takes_over_a_name_closes_no_finding(make_world, book):
    book.write(CONF, "conf.yml").play("- include_tasks: conf.yml\n" + MOTD.replace("Motd", "Conf"))
    book.on("web1").write_text("welcome")
    world = await watching(make_world, book)
    await world.scan()
    book.write("[]", "conf.yml")
    await world.scan()
    assert await open_addresses(world) == ["web1: Conf"]


@slow
async def test_a_wrong_item_that_leaves_its_loop_is_not_seen(make_world, book):
    book.play(
        """
- name: Gone
  put: {name: "{{ item }}", content: ""}
  loop: "{{ groups.retired | default([]) + ['old'] }}"
- {name: Right, put: {name: empty, content: ""}}
"""
    )
    book.edit("hosts: all", "hosts: web1")
    book.hosts("web1", "mallory", groups={"retired": ["mallory"]})
    book.on("web1", "mallory").write_text("a key")
    world = await watching(make_world, book)
    await world.scan()
    book.hosts("web1")
    assert (await world.scan()).result == "drifted"
    assert "no longer has an item that was wrong" in (await unseen(world))["web1: Gone"]


@slow
async def test_a_loop_over_a_probes_results_is_recognized(make_world, book):
    book.play(
        """
- {raw: "echo $$", loop: [conf], register: asked, check_mode: false, changed_when: false}
- {name: Conf, put: {name: "{{ item.item }}", content: new}, loop: "{{ asked.results }}"}
"""
    )
    world, done = await fixed(make_world, book)
    assert done.state == "verified" and not await open_addresses(world)


@slow
async def test_a_check_whose_condition_is_false_is_resolved(make_world, book):
    book.play(
        MOTD
        + "- {stat: {path: '{{ home }}/motd'}, register: motd}\n"
        + "- {name: Missing, debug: {}, when: not motd.stat.exists, changed_when: true}"
    )
    world, done = await fixed(make_world, book)
    assert "web1: Missing" in done.plan.addresses
    assert done.state == "verified" and not await open_addresses(world)


@slow
async def test_an_ignored_assert_is_not_worded_as_a_claim(make_world, book):
    book.play(MOTD + "- {name: Firewall is on, assert: {that: false}, ignore_errors: true}")
    (gap,) = (await look(await watching(make_world, book))).unchecked
    assert gap.startswith("the assert “Firewall is on”, which fails")


@slow
async def test_tasks_of_one_name_are_recognized_after_the_target_is_renamed(make_world, book):
    book.play("- put: {name: a, content: new}\n- put: {name: b, content: new}")
    world = await watching(make_world, book)
    await world.scan()
    book.on("web1", "a").write_text("new")
    async with open_world(world.path.parent, team() + book.target("renamed")) as later:
        await later.scan("renamed")
        assert await open_addresses(later, "renamed") == ["web1: put (2)"]


@slow
async def test_a_change_to_the_variables_or_tags_points_nowhere_else(make_world, book):
    book.play("- {name: Release, put: {name: release, content: '{{ release }}'}}")
    book.on("web1", "release").write_text("2.5")
    world = await watching(make_world, book, 'extra_vars.release = "2.4"')
    assert (await world.scan()).result == "drifted"
    edited = book.target(extra='extra_vars.release = "2.5"\nskip_tags = "later"')
    async with open_world(world.path.parent, team() + edited) as later:
        assert (await later.scan()).result == "clean"


@slow
async def test_an_approved_fix_whose_task_is_skipped_by_now_says_so(make_world, book):
    book.play(MOTD + GUARDED["task"].replace("WHEN", "true"))
    book.on("web1").write_text("welcome")
    world = await watching(make_world, book)
    await world.scan()
    book.edit("when: true", "when: false")
    assert (
        await world.approve()
    ).receipt.error == "Not seen now: web1: Conf, which is skipped now."
