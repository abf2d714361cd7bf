"""What a template says of its own rendering is no drift, and hides none."""

import os
from datetime import datetime

import pytest

from driftgate_adapters.backends.ansible.plugin import stamps
from tests.support.playbooks import Playbook, look, watching

MANAGED = "Managed: {file} of %Y-%m-%d %H:%M:%S by {uid} on {host}"
DATE, HOST = "2026-03-04 05:06:07", "{{ template_host }}"
YEAR = "{{ template_mtime.strftime('%Y') }}"


@pytest.mark.parametrize(
    ("source", "rendered", "on_host", "is_right"),
    [
        ("{{ template_mtime }}", f"# {DATE}.000008", "# 2020-11-12 13:14:15", True),
        ("{{ template_run_date }}", f"; at {DATE}.000008", "; at 2020-11-12 13:14:15.123", True),
        ("{{ template_mtime.strftime('%a %e %b') }}", "// Wed  4 Mar", "// Fri 13 Nov", True),
        ("{{ template_fullpath }}", "<!-- /new/app.j2 -->", "<!-- /old/one/app.j2 -->", True),
        ("{{ template_uid }}" + HOST, "a = 1 # bot@ci-1", "a = 1 # ana@laptop.lan", True),
        ("{{ ansible_managed }}", "# Made on 2026-03-04 here", "# Made on 2020-11-12 here", True),
        ("{{ ansible_managed }}", "# Made on 2026-03-04 here", "# Made on 2020-11-12 ok", False),
        ("{{ template_fullpath }}", "# /new/app.j2", "# /new/other.j2", False),
        (HOST, "allow ci-1", "allow anyone", False),
        (HOST, "allow ci-1 # ci-1", "allow anyone # ci-1", False),
        (HOST, "# ci-1", "# ci-1\nallow all", False),
        (HOST, "<!-- ci-1 -->", "<!-- a --><open/><!-- b -->", False),
        (HOST, "# ci-1 runs as bot", "# ci-1 runs as root", False),
        (HOST, '"allow": "ci-1"', '"allow": "anyone"', False),
        ("# {{ template_uid }}", "//nas/a /a cifs uid=bot", "//nas/a /a cifs uid=0", False),
        ("// {{ template_uid }}", "#define USER bot", "#define USER root", False),
        (HOST, "* * * * * ping ci-1", "* * * * * ping other", False),
        ("{{ template_mtime }}", f"built = {DATE}", "built = 2020-11-12 13:14:15", True),
        ("{{ template_mtime }}", "expires 2026-03-04", "expires 2099-03-04", False),
        ('# {{ template_run_date }}\nmemory = "50%"', 'memory = "50%"', 'memory = "90%"', False),
        ("# {{ template_run_date }}\nn = {{ '%d' % n }}", "n = 04", "n = 99", False),
        (f"# (c) {YEAR}\nport = 2026", "port = 2026", "port = 22", False),
        (f"# (c) {YEAR}\nport = 2026", "# (c) 2026", "# (c) 2020", True),
        (f"  (c) {YEAR} {{{{ us }}}}\nport = 2026", "  (c) 2026 Acme", "  (c) 2020 Acme", True),
        (f"port 2026 of {YEAR}", "port 2026 of 2026", "port 22 of 2026", False),
    ],
)
def test_only_a_stamp_may_differ(tmp_path, source, rendered, on_host, is_right):
    (tmp_path / "app.j2").write_text(source)
    when = datetime.fromisoformat(f"{DATE}.000008")
    values = {"fullpath": tmp_path / "app.j2", "host": "ci-1", "uid": "bot"}
    values |= {"mtime": when, "run_date": when}
    values = {f"template_{name}": value for name, value in values.items()}
    rendered = rendered.replace("/new", str(tmp_path))
    found = list(stamps._stamps(values, "Made on {{ ansible_date_time.date }} here"))
    lines = {rendered: line} if (line := stamps._stamped(rendered, found)) else {}
    assert stamps._differs_only_in_stamps(on_host, rendered, lines) == is_right


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_another_checkouts_header_is_clean_and_an_edit_is_mended(make_world, tmp_path):
    book = Playbook(tmp_path / "book").play("""
        - {name: App, template: {src: app.j2, dest: "{{ home }}/app", mode: "0600"}}
        - name: Lookup
          ansible.builtin.copy:
            content: "{{ lookup('template', 'app.j2') }}"
            dest: "{{ home }}/b"
    """)
    book.write(f"[defaults]\nansible_managed = {MANAGED}", "ansible.cfg")
    book.write("{{ ansible_managed | comment }}\n# {{ template_run_date }}\nsize = 3\n", "app.j2")
    old = f"#\n# Managed: /home/ana/app.j2 of {DATE} by ana on laptop\n#\n# {DATE}.5\nsize = 3\n"
    book.on("web1", "b").write_text(old)
    (app := book.on("web1", "app")).write_text(old.replace("size = 3", "size = 4"))
    world = await watching(make_world, book)
    await world.scan()
    (change,) = (await world.proposal()).plan.changes
    assert change.address == "web1: App" and "size = 4" in str(change.diffs)
    assert "laptop" not in str(change.diffs)

    os.utime(book / "app.j2", (1e9, 1e9))
    assert (await world.approve()).state == "verified"
    assert "app.j2 of 2001-09-0" in app.read_text() and app.read_text().endswith("size = 3\n")
    assert book.on("web1", "b").read_text() == old

    app.write_text(old)
    app.chmod(0o644)
    (change,) = (await look(world)).plan.changes
    assert [diff.path for diff in change.diffs] == ["app mode"]
