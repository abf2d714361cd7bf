"""A fix that removes something says so, and one that removes data takes break-glass."""

import pytest

from driftgate_adapters.backends.ansible.plugin import removals
from tests.support.fakes import words
from tests.support.playbooks import Playbook, look, watching
from tests.support.world import ANA

CONF = "- {name: Conf, put: {name: conf, content: new}}\n"
TIDY = "- {name: Tidy, file: {path: '{{ home }}/uploads', state: absent}%s}\n"


@pytest.fixture
def book(tmp_path):
    return Playbook(tmp_path / "book", ["web1", "web2"])


@pytest.mark.parametrize(
    ("module", "arguments", "removed"),
    [
        ("ansible.builtin.user", {"state": "absent"}, "data"),
        ("user", {"state": "present"}, ""),
        ("apt", {"state": "absent"}, "setting"),
        ("apt", {"state": "absent", "purge": "yes"}, "data"),
        ("apt", {"state": "present", "purge": True}, ""),
        ("apt", {"autoremove": True, "purge": True}, "data"),
        ("lineinfile", {"state": "absent"}, "setting"),
        ("community.postgresql.postgresql_db", {"state": "absent"}, "data"),
        ("community.mysql.mysql_db", {"state": "import"}, "data"),
        ("acme.storage.bucket", {"state": "deleted"}, "data"),
        ("ansible.posix.synchronize", {"delete": "true"}, "data"),
        ("filesystem", {"force": "no"}, ""),
        ("command", {"removes": "/srv/old"}, "data"),
        ("command", {"_raw_params": "/bin/rm -rf /srv/uploads"}, "data"),
        ("command", {"argv": ["userdel", "-r", "ana"]}, "data"),
        ("shell", {"cmd": "cd /srv && ls | xargs -r rm"}, "data"),
        ("shell", {"_raw_params": "find /srv -mtime +7 -delete"}, "data"),
        ("raw", {"_raw_params": "sudo apt-get -y purge postgresql"}, "data"),
        ("shell", {"_raw_params": "make install; rm -rf /tmp/build"}, ""),
        ("shell", {"_raw_params": "docker run --rm app && echo rm done"}, ""),
    ],
)
def test_a_module_removes_data_unless_it_is_known_not_to(module, arguments, removed):
    assert removals.of(module, arguments, {}) == removed


@pytest.mark.slow
async def test_a_removal_leads_the_card_and_other_hosts_can_go_without_it(make_world, book):
    others = "".join(f"- {{name: F{n}, put: {{name: f{n}, content: x}}}}\n" for n in range(9))
    book.play(others + TIDY % "")
    book.on("web2", "uploads").mkdir()
    (precious := book.on("web2", "uploads/customers.db")).write_text("rows")
    world = await watching(make_world, book)
    await world.scan()
    card = words(world.chat.top()[0])
    assert "- DESTROY web2: Tidy" in card and "Only a backup brings back what “Tidy”" in card
    assert await world.refused(ANA, "approve 1") == "break_glass_required"
    await world.ok(ANA, "fix network --safe")
    assert (await world.approve(2)).state == "verified" and precious.exists()
    assert (await world.break_glass(3)).state == "verified" and not precious.exists()


@pytest.mark.slow
async def test_what_can_be_declared_again_is_a_removal_that_can_be_approved(make_world, book):
    book.hosts("web1").play(
        "- {name: Line, lineinfile: {path: '{{ home }}/motd', line: old, state: absent}}\n"
        "- {name: Paths, file: {path: '{{ home }}/{{ item }}', state: absent},"
        " loop: [link, empty, missing]}\n"
        "- {name: Probe, stat: {path: '{{ home }}/uploads'}, register: probe}\n"
        + TIDY
        % ", when: probe.stat.exists"
    )
    book.on("web1").write_text("old\n")
    book.on("web1", "link").symlink_to(book.on("web1"))
    book.on("web1", "empty").mkdir()
    plan = (await look(await watching(make_world, book))).plan
    assert [(it.action, it.verb) for it in plan.changes] == [("delete", "remove")] * 2
    assert plan.envelope.reversibility == "recoverable"


HIDDEN_REMOVALS = {
    "no_log": TIDY.replace("absent", "'{{ \"absent\" }}'") % ", no_log: true",
    "changed_when": CONF + TIDY % ", changed_when: false",
    "unpreviewed": CONF
    + "- {name: Ask, raw: 'true', register: asked}\n"
    + TIDY % ", when: asked is not skipped",
    "handler": CONF.replace("}}", "}, notify: Tidy}") + "handlers:\n" + TIDY % "",
    "command": CONF + "- {name: Tidy, command: 'rm -r {{ home }}/uploads'}\n",
    "link": "- {name: Tidy, file: {path: '{{ home }}/uploads', src: /, state: link, force: true}}",
}


@pytest.mark.slow
@pytest.mark.parametrize("tasks", HIDDEN_REMOVALS.values(), ids=HIDDEN_REMOVALS)
async def test_a_removal_that_check_mode_barely_shows_is_irreversible(make_world, book, tasks):
    book.hosts("web1").play(tasks)
    book.on("web1", "uploads").write_text("rows")
    plan = (await look(await watching(make_world, book))).plan
    assert plan.envelope.reversibility == "irreversible" and "“Tidy”" in plan.revert[0]
