"""A card's diff spends its lines on what a person decides by."""

from driftgate_core.messages import plan_text
from driftgate_core.model.plan import NOT_YET_KNOWN, Action, Cause, Change, Diff

MD5, OTHER = '"f97c5d29941bfb1b2fdab0874906ab82"', '"0bee89b07a248e27c83fc3d5951213c1"'


def change(address, action, *diffs):
    return Change(address, action, Cause.CODE, "", diffs)


def test_a_replacement_shows_its_cause_and_names_its_hashes_last():
    replaced = change(
        "local_file.a",
        Action.REPLACE,
        Diff("content_md5", MD5, NOT_YET_KNOWN),
        Diff("id", OTHER, NOT_YET_KNOWN),
        Diff("ip", '"10.0.0.1"', NOT_YET_KNOWN),
        Diff("name", '"a"', '"b"', forces_replacement=True),
    )
    cause = '  ~ name (forces replacement): "a" → "b"'
    assert plan_text.short([replaced]).splitlines()[1:] == [cause]
    assert plan_text.detail(replaced).splitlines()[1:] == [
        cause,
        '  ~ ip: "10.0.0.1" → (known after apply)',
        "  ~ hashes known after apply: content_md5, id",
    ]


def test_a_destroy_counts_its_hashes_without_showing_them():
    gone = change("a", Action.DELETE, Diff("id", MD5, None), Diff("name", '"db"', None))
    assert plan_text.short([gone]).splitlines()[1:] == ['  - name: "db"', "  … 1 more difference"]


def test_a_hash_in_an_update_comes_last_and_is_cut_unless_that_hides_the_difference():
    alike = MD5[:-2] + '0"'
    diffs = Diff("checksum", MD5, OTHER), Diff("commit", MD5, alike), Diff("size", "1", "2")
    said = plan_text.short([change("a", Action.UPDATE, *diffs)])
    assert said.splitlines()[1:3] == [
        "  ~ size: 1 → 2",
        '  ~ checksum: "f97c5d29941b…" → "0bee89b07a24…"',
    ]
    assert alike in said


def test_the_same_update_on_many_hosts_is_shown_once_but_every_destroy_is_named():
    motd = Diff("motd:1", "edited", None), Diff("motd:1", None, "welcome")
    changes = [change(f"db{n}", Action.DELETE, *motd[:1]) for n in range(2)]
    changes += [change(f"web{n}: Motd", Action.UPDATE, *motd) for n in range(20)]
    said = plan_text.short([*changes, change("web0: Port", Action.UPDATE, Diff("port", "1", "2"))])
    assert said.count("DESTROY") == 2 and said.count("+ motd:1: welcome") == 1
    assert "(and the same for web1: Motd, web2: Motd, web3: Motd and 16 more)" in said
    assert "~ port: 1 → 2" in said
