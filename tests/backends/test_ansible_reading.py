"""What a check-mode run is taken to mean, and what its digest covers."""

import pytest

from driftgate_adapters.backends.ansible.settings import AnsibleSettings
from driftgate_core.errors import BackendError
from tests.support.fakes import words
from tests.support.playbooks import Playbook, fix, look, watching
from tests.support.world import OLGA, team

MOTD = "- {name: Motd, put: {name: motd, content: welcome}}\n"
ON_LOCALHOST = """
- hosts: localhost
  gather_facts: false
  tasks: [{name: Here, assert: {that: true}}]
"""


@pytest.fixture
def book(tmp_path):
    return Playbook(tmp_path / "book")


async def test_what_check_mode_cannot_show_is_listed_beside_clean(make_world, book):
    book.play(MOTD + "- {name: Migrate, raw: 'true'}")
    book.write((book / "site.yml").read_text() + "\n- {hosts: wbe, tasks: [ping: {}]}")
    book.on("web1").write_text("welcome")
    world = await watching(make_world, book)
    reply = words((await world.ok(OLGA, "scan network")).message) + world.chat.said()
    assert "clean" in reply and "Migrate (on web1)" in reply and "the play “wbe”" in reply


async def test_every_step_that_an_apply_might_take_is_listed(make_world, book):
    book.play(
        """
        - {name: Never, raw: "true", when: false}
        - {name: No items, raw: "true", loop: []}
        - {name: Ask, raw: "true", register: asked, notify: Reload}
        - {name: Hidden, raw: "true", loop: [1, 2], no_log: true}
        - set_fact: {answer: "{{ asked.stdout | default('') }}"}
        - {name: Depends, put: {name: a, content: a}, when: answer == 'yes'}
        - {name: Each, put: {name: a, content: a}, loop: "{{ asked.stdout_lines | default([]) }}"}
        - {name: More, include_tasks: more.yml, when: not ansible_check_mode}
        - {name: Stale, put: {name: a, content: a}, when: stale}
        - {name: For real, put: {name: a, content: a}, when: not dry_run}
        - {name: Same, put: {name: a, content: "{{ hostvars.web1.asked.stdout | default('') }}"}}
        - {name: Leader, put: {name: a, content: "leader {{ state.now }}"}}
        - {name: Rendered, put: {name: a, content: "{{ lookup('template', 'outer.j2') }}"}}
        - {name: Template, template: {src: "{{ 'out' }}er.j2", dest: a}, when: false}
        - {name: Unrelated, put: {name: a, content: "{{ plain.asked }}"}}
        - set_fact: {answer: known}
        - {name: Known again, put: {name: a, content: a}, when: answer == 'yes'}
        - {name: Quiet, put: {name: a, content: a}, changed_when: false}
        - {name: Excused, put: {name: '.', content: a}, failed_when: false}
        - block: [{name: Try, fail: {}}]
          rescue: [{debug: {}}]
        - {include_tasks: more.yml, loop: [b, c]}
        - {name: Probe, raw: "cat {{ home }}/b || :", check_mode: false, changed_when: false,
           register: probe}
        - {name: Then, put: {name: d, content: d}, when: probe.stdout == 'new'}
        - {name: Stop, meta: end_host, when: ansible_check_mode}
        """,
        keys="handlers: [{name: Reload, raw: 'true'}]",
    )
    book.write("- {name: Included, put: {name: '{{ item }}', content: new}}", "more.yml")
    book.write("{% include 'inner.j2' %}", "templates/outer.j2")
    book.write("leader {{ state.now }}", "templates/inner.j2")
    variables = """
        stale: "{{ state.now == 'old' }}"
        state: {now: "{{\\nasked.stdout | default('') }}"}
        dry_run: "{{ ansible_check_mode }}"
        plain: {asked: ""}
    """
    book.write(variables, "group_vars/all/state.yml")
    survey = await look(await watching(make_world, book))
    # Only what was seen can be verified after a fix.
    assert {"web1: Unrelated", "web1: Same", "web1: Excused"} & survey.seen == {"web1: Unrelated"}
    plan = survey.plan
    assert {change.address: "a guess" in change.note for change in plan.changes} == {
        "web1: Leader": True,
        "web1: Rendered": True,
        "web1: Included": False,
        "web1: Included (2)": False,
    }
    assert [step.removesuffix(" (on web1)") for step in plan.unchecked] == [
        "Ask, which notifies Reload",
        "Hidden",
        "Depends",
        "Each",
        "More",
        "Stale",
        "For real",
        "Same",
        "Leader",
        "Rendered",
        "Template",
        "Quiet",
        "Excused, which failed in the check",
        "Try, which failed in the check",
        "Then",
        "Stop, which may have ended the check early",
    ]


@pytest.mark.parametrize(
    ("tasks", "extra", "expected"),
    [
        ("- {name: Only, raw: 'true'}", "", "can't preview any task. It skipped Only"),
        ("- {raw: 'true', when: false}", "", "covered nothing"),
        (MOTD, 'tags = "typo"', "covered nothing"),
        (MOTD, 'limit = "web1,wbe2"', "The limit “wbe2” matches no host"),
        ("- include_tasks: gone.yml", "", "gone.yml"),
        ("- {no_such_module: {}}", "", "no_such_module"),
    ],
)
async def test_a_scan_that_covers_nothing_or_too_little_is_an_error(
    make_world, book, tasks, extra, expected
):
    book.play(tasks).write("[inventory]\nhost_pattern_mismatch = ignore", "ansible.cfg")
    scanned = await (await watching(make_world, book, extra)).scan()
    assert scanned.result == "error" and expected in scanned.error


async def test_an_empty_or_missing_inventory_is_an_error(make_world, book):
    book.play(MOTD).hosts().write((book / "site.yml").read_text() + ON_LOCALHOST)
    world = await watching(make_world, book)
    assert "The inventory has no hosts" in (await world.scan()).error
    (book / "hosts.json").unlink()
    assert "hosts.json doesn't exist" in (await world.scan()).error


@pytest.mark.parametrize(
    ("key", "value"), [("limit", ""), ("limit", "a,"), ("limit", []), ("tags", " ")]
)
def test_an_empty_selection_never_means_everything(key, value):
    with pytest.raises(ValueError, match=key):
        AnsibleSettings(kind="ansible", playbook="site.yml", **{key: value})


async def test_limit_tags_and_variables_reach_ansible(make_world, book):
    book.hosts("web1", "web2", "db1", groups={"web": ["web1", "web2"]}).play("""
        - {name: Motd, put: {name: motd, content: "{{ a }} {{ b.c }}"}, tags: site}
        - {name: Skipped, put: {name: x, content: x}, tags: [site, slow]}
        - {name: Untagged, put: {name: y, content: y}}
        """)
    book.write("a: from a file\nb: overridden", "prod.yml")
    extra = """
        limit = "web,!web2"
        tags = "site"
        skip_tags = ["slow"]
        var_files = "prod.yml"
        extra_vars.b.c = "two words"
    """
    [change] = (await look(await watching(make_world, book, extra))).changes
    assert (change.address, change.diffs[0].after) == ("web1: Motd", "from a file two words")


async def test_the_implicit_localhost_is_fixed_only_where_no_other_host_would_be_run(
    make_world, book
):
    book.on("localhost").parent.mkdir()
    book.on("web1").write_text("welcome")
    book.play(MOTD)
    local = ON_LOCALHOST.replace("assert: {that: true}", "put: {name: motd, content: welcome}")
    book.write((book / "site.yml").read_text() + local)
    world = await watching(make_world, book)
    with pytest.raises(BackendError, match="unless the inventory lists it"):
        await fix(world)
    book.write(local)
    await fix(world)
    assert book.on("localhost").exists()


@pytest.mark.slow
async def test_a_file_that_each_check_writes_keeps_no_fix_from_running(make_world, book):
    stamp = "- {raw: 'date +%N > {{ playbook_dir }}/stamp', check_mode: false, changed_when: false}"
    book.play(MOTD + stamp).write("0", "stamp").write("one", "notes/any")
    world = await watching(make_world, book)
    await world.scan()
    book.write("two", "notes/any")
    assert "since it was proposed: notes/any." in (await world.approve()).note
    assert (await world.approve(2)).state == "verified"


@pytest.mark.slow
async def test_a_binary_from_elsewhere_is_covered(make_world, book, tmp_path_factory):
    (binary := tmp_path_factory.mktemp("builds") / "app").write_text("\0one")
    book.play("- copy: {src: '{{ build }}', dest: '{{ home }}/app'}")
    world = await watching(make_world, book, f'extra_vars.build = "{binary}"')
    await world.scan()
    binary.write_text("\0two")
    assert f"since it was proposed: {binary}." in (await world.approve()).note


@pytest.mark.slow
async def test_the_digest_covers_code_that_changes_no_preview(make_world, book):
    """Only the unchecked step uses what is edited, and most of it lies outside the folder."""
    book.play(
        MOTD + "- {name: Run, raw: '{{ b }}'}\n" + "- {include_role: {name: base}}",
        keys="vars_files: ['{{ playbook_dir | dirname }}/{{ stage }}.yml']",
    )
    files = {
        "../roles/base/tasks/main.yml": "- {name: Base, raw: echo one}",
        "../prod.yml": "b: one",
        "../inventory/hosts": "web1 c=one",
    }
    for name, text in files.items():
        book.write(text, name)
    book.write("[defaults]\nroles_path = ../roles\ninventory = ../inventory/hosts", "ansible.cfg")
    target = book.target(extra='extra_vars.stage = "prod"').replace('inventory = "hosts.json"', "")
    world = await make_world(team() + target)
    await world.scan()
    digests = [(await world.proposal()).plan.digest]
    *others, last = files
    for name in others:
        book.edit("one", "two", name)
        digests.append((await look(world)).plan.digest)
    assert len(set(digests)) == len(files)
    book.edit("one", "two", last)
    assert (await world.approve()).state == "superseded" and not book.on("web1").exists()
    assert (await world.proposal(2)).plan.digest not in digests
