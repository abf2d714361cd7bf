"""Tasks that fail in a check only because an earlier task hasn't really run."""

import pytest

from driftgate_core.errors import BackendError
from tests.support.playbooks import Playbook, look, open_addresses, watching

CONF = """
- {name: Conf, copy: {dest: "{{ home }}/my app.conf", content: "a=1\\nz=0\\n", force: false}}
"""
# It stands in for a package manager, which would change this machine.
PACKAGE = """
from ansible.plugins.action import ActionBase

class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        return {"changed": True}
"""
pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.fixture
def book(tmp_path):
    return Playbook(tmp_path / "book")


def awaiting(steps, creator):
    return [step.partition(",")[0] for step in steps if f"checked after “{creator}”" in step]


async def test_a_deleted_file_that_later_tasks_edit_is_one_finding_and_is_mended(make_world, book):
    edits = """
- {name: Line, lineinfile: {path: "{{ home }}/my app.conf", line: b=2}, notify: Reload}
- {name: Drop, lineinfile: {path: "{{ home }}/my app.conf", line: z=0, state: absent}}
- {name: Mode, file: {path: "{{ home }}/my app.conf", mode: "0600"}, no_log: true}
"""
    book.play(CONF + edits, "handlers: [{name: Reload, raw: 'touch {{ home }}/reloaded'}]")
    world = await watching(make_world, book)
    await world.scan()
    assert await open_addresses(world) == ["web1: Conf"]

    done = await world.approve()
    assert done.state == "verified"
    assert awaiting(done.plan.unchecked, "Conf") == ["Line", "Drop", "Mode"]
    assert "and notifies Reload" in done.plan.unchecked[0]
    assert book.on("web1", "my app.conf").read_text() == "a=1\nb=2\n"
    assert book.on("web1", "reloaded").exists()


async def test_the_check_goes_on_and_names_each_task_that_it_could_not_preview(make_world, book):
    tasks = """
- {name: Replace, replace: {path: "{{ home }}/my app.conf", regexp: a=1, replace: a=2}}
- {name: Block, blockinfile: {path: "{{ home }}/my app.conf", block: c=3, create: true}}
- {name: Read, slurp: {src: "{{ home }}/my app.conf"}, register: read}
- {name: Decode, set_fact: {text: "{{ read.content | b64decode }}"}}
- {name: Use, put: {name: second, content: "{{ text }}"}}
- {name: Folder, file: {path: "{{ home }}/etc/app", state: directory}}
- name: Modes
  file: {path: "{{ home }}/{{ item }}", mode: "0700"}
  loop: [etc, .]
- {name: Tidy, file: {path: "{{ home }}/my app.conf", state: absent}}
- {name: Motd, put: {name: motd, content: welcome}}
"""
    book.play(CONF + tasks).on("web1", ".").chmod(0o700)
    survey = await look(await watching(make_world, book))
    assert survey.plan.addresses == ["web1: Conf", "web1: Folder", "web1: Motd"]
    assert survey.seen == set(survey.plan.addresses)
    assert survey.plan.envelope.reversibility == "recoverable"
    for steps in (survey.unchecked, survey.plan.unchecked):
        assert awaiting(steps, "Conf") == ["Replace", "Block", "Read", "Use", "Tidy"]
        assert awaiting(steps, "Folder") == ["Modes"]


async def test_what_a_missing_package_would_bring_is_awaited(make_world, book):
    tasks = """
- {name: Install, apk: {name: app}}
- {name: Line, lineinfile: {path: "{{ home }}/app.conf", line: b=2}}
- {name: Version, command: "{{ home }}/app -v", check_mode: false, changed_when: false}
"""
    book.write(PACKAGE, "action_plugins/apk.py").play(tasks)
    plan = (await look(await watching(make_world, book))).plan
    assert plan.addresses == ["web1: Install"]
    assert awaiting(plan.unchecked, "Install") == ["Line", "Version"]


async def test_a_link_that_is_forced_only_in_a_check_counts_as_compared(make_world, book):
    link = """
- name: Link
  file: {src: "{{ home }}", dest: "{{ home }}/link", state: link, force: "{{ ansible_check_mode }}"}
"""
    book.play(link).on("web1", "link").symlink_to(book.on("web1", ""))
    survey = await look(await watching(make_world, book))
    assert (survey.plan, survey.seen, survey.unchecked) == (None, {"web1: Link"}, ())


async def test_a_failure_that_no_earlier_task_would_mend_stays_an_error(make_world, book):
    tasks = """
- {name: Folder, file: {path: "{{ home }}/etc", state: directory}, when: case == 'inside'}
- {name: Write, copy: {dest: "{{ home }}/app", content: a}, when: case in 'prefix undefined'}
- {name: Dry, copy: {dest: "{{ home }}/app", content: a}, check_mode: true, when: case == 'dry'}
- {name: Other, put: {name: a, content: "{{ nope }}"}, when: case == 'undefined'}
- {name: Line, lineinfile: {path: "{{ home }}/{{ file }}", line: b=2}}
"""
    files = {"inside": "etc/app", "prefix": "app.conf", "dry": "app", "undefined": "app"}
    variables = {case: {"case": case, "file": file} for case, file in files.items()}
    book.hosts(*files, variables=variables).play(tasks)
    with pytest.raises(BackendError) as raised:
        await look(await watching(make_world, book))
    for case in ("inside", "prefix", "dry"):
        assert f"{case}: “Line” failed" in str(raised.value)
    assert "undefined: “Other” failed" in str(raised.value)
