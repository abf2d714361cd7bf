"""A host says when a drifted file changed, and never gives the time of an older write."""

import os
import shutil
import time

import pytest

from driftgate_adapters.backends.ansible.file_times import _changed_at
from driftgate_core.model.memo import Memo
from tests.support.playbooks import Playbook, look, watching
from tests.support.sshd import open_sshd

LINE = '- {name: Line, lineinfile: {path: "{{ home }}/it\'s a file", line: welcome}}\n'


def times(survey):
    return {name: [edit.at.timestamp() for edit in edits] for name, edits in survey.edits.items()}


async def an_hour_passes(world):
    """Move the last check back, since a host's files follow no fake clock."""
    async with world.ctx.store.write() as tx:
        for address, memo in (await tx.memos.of_target("network")).items():
            if "at" in memo.data:
                earlier = Memo({**memo.data, "at": memo.data["at"] - 3600})
                await tx.memos.save("network", {address: earlier})


def stand_in(folder, name, script):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return folder / name


@pytest.mark.parametrize(
    ("mtime", "ctime", "content", "expected"),
    [
        pytest.param(150, 150, True, 150, id="an edit"),
        pytest.param(150, 170, True, 150, id="an edit, then a chmod"),
        pytest.param(10, 170, True, 170, id="an old copy moved into place"),
        pytest.param(10, 170, False, 170, id="a chmod"),
        pytest.param(170, 170, False, None, id="a chmod that a write hides"),
        pytest.param(10, 10, True, None, id="untouched since it was right"),
        pytest.param(1e11, 1e11, True, None, id="in the future"),
    ],
)
def test_which_time_is_the_drifts(mtime, ctime, content, expected):
    assert _changed_at({"mtime": mtime, "ctime": ctime, "content": content}, 100) == expected


@pytest.mark.slow
async def test_an_edit_and_a_chmod_have_their_times_but_new_code_has_none(make_world, tmp_path):
    book = Playbook(tmp_path / "book").play("""
        - {name: Motd, template: {src: motd.j2, dest: "{{ home }}/motd"}, no_log: true}
        - name: Mode
          file: {path: "{{ home }}/{{ item }}", mode: "0600"}
          loop: [key]
          vars: {ansible_pipelining: false}
        """)
    book.write("welcome\n", "motd.j2")
    motd, key = book.on("web1"), book.on("web1", "key")
    motd.write_text("welcome\n")
    key.touch(0o600)
    os.utime(key, (0, 0))
    world = await watching(make_world, book)
    assert (await look(world)).plan is None
    await an_hour_passes(world)
    motd.write_text("edited\n")
    os.utime(motd, (edited_at := time.time() - 1800, edited_at))
    key.chmod(0o644)
    found = times(await look(world))
    assert found == {
        "web1: Motd": [pytest.approx(edited_at, abs=300)],
        "web1: Mode": [pytest.approx(time.time(), abs=300)],
    }

    await an_hour_passes(world)
    motd.write_text("edited\n")
    key.chmod(0o600)
    assert times(await look(world)) == {"web1: Motd": found["web1: Motd"]}

    await an_hour_passes(world)
    book.edit("0600", "0640")
    survey = await look(world)
    assert len(survey.changes) == 2 and list(survey.edits) == ["web1: Motd"]


@pytest.mark.slow
async def test_a_host_is_asked_only_about_drift_with_become_and_whatever_its_clock(
    make_world, tmp_path, stack
):
    """Only the `sudo` here leads to the `stat` and `date` whose clock is a day ahead."""
    tools, asked = tmp_path / "tools", tmp_path / "asked"
    in_a_day = 'awk \'{ for (n = 1; n <= NF; n++) printf "%s%d", (n > 1 ? " " : ""), $n + 86400 }\''
    stand_in(tools, "stat", f'touch {asked}; {shutil.which("stat")} "$@" | {in_a_day}')
    stand_in(tools, "date", f'{shutil.which("date")} "$@" | {in_a_day}')
    skip_options = 'while [ "$1" != /bin/sh ]; do shift; done'
    sudo = stand_in(tools, "sudo", f'{skip_options}; PATH={tools}:$PATH exec "$@"')
    sshd = await stack.enter_async_context(open_sshd(tmp_path / "sshd"))
    book = Playbook(tmp_path / "book").play(LINE, "become: true\nbecome_user: nobody")
    book.hosts("web1", variables={"web1": sshd.variables() | {"ansible_become_exe": str(sudo)}})
    (file := book.on("web1", "it's a file")).write_text("welcome\n")
    world = await watching(make_world, book)
    assert (await look(world)).plan is None and not asked.exists()

    await an_hour_passes(world)
    file.write_text("edited\n")
    assert times(await look(world)) == {"web1: Line": [pytest.approx(time.time(), abs=300)]}
    assert asked.exists()

    stand_in(tools, "stat", "echo no such option >&2; exit 255")
    survey = await look(world)
    assert len(survey.changes) == 1 and not survey.error
