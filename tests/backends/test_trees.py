"""Which files a digest covers, and which it leaves out."""

import os
from dataclasses import replace

import pytest

from driftgate_adapters.backends._shared.inputs import tree
from driftgate_adapters.backends._shared.inputs.covered import DigestInputs, around
from driftgate_adapters.backends._shared.inputs.tree import Code
from driftgate_core.digest import Digester
from driftgate_core.errors import BackendError
from driftgate_core.model.envelope import Envelope, Impact, Reversibility
from driftgate_core.model.plan import Plan

PLAN = Plan((), Envelope(Reversibility.RECOVERABLE, Impact.ONE), "digest", "tool", ())
DIGEST = Digester(b"key", "network", "prod")


@pytest.fixture
def write(tmp_path):
    def make(*names, text="words"):
        for path in (tmp_path / name for name in names):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    return make


@pytest.fixture
def read(tmp_path):
    def make(home="envs/prod", not_code=(), **more):
        return tree.read(Code(tmp_path / home, [tmp_path / home], **more), tmp_path, not_code)

    return make


def test_the_whole_folder_counts_whatever_git_ignores(write, read):
    names = {"main.tf", ".hidden/x", "build/app.zip", "node_modules/a/b.js", "app.log.j2"}
    write(*(f"envs/prod/{name}" for name in names), "envs/test/main.tf", "README.md")
    write("envs/prod/.gitignore", text="build\nnode_modules\n../test")
    assert read().files.keys() == names | {".gitignore"}


def test_what_tools_write_as_they_work_does_not(tmp_path, write, read):
    names = ["terraform.tfstate", "terraform.tfstate.backup", ".terraform/x", "site.retry"]
    names += ["a/__pycache__/b.pyc", "out.log", "out.log.2.gz", ".git/index", "venv/pyvenv.cfg"]
    write(*(f"envs/prod/{name}" for name in [*names, "uploads/a", "b/c.csv", "made"]))
    write("envs/prod/lock", text="")
    os.mkfifo(tmp_path / "envs/prod/pipe")
    assert not read(not_code=["uploads", "*.csv"], left_out=[tmp_path / "envs/prod/made"]).files


@pytest.mark.parametrize(
    ("text", "reached"),
    [
        ('source = "../../modules/net"', {"modules/net/main.tf"}),
        ('"${path.module}/../../hooks/${var.stage}.sh"', {"hooks/prod.sh", "hooks/lib"}),
        ("sh ../../hooks/prod.sh", {"hooks/prod.sh", "hooks/lib"}),
        ("src: {{ playbook_dir }}/../../data/eu-{{ zone }}.json", {"data/eu-a.json"}),
        ("cd ../.. && sh hooks/$1", {"hooks/prod.sh", "hooks/lib", "settings"}),
        ("see ../../nowhere and 1..5", set()),
    ],
)
def test_a_path_that_leaves_the_folder_is_followed(write, read, text, reached):
    write("modules/net/main.tf", "modules/dns/main.tf", "hooks/prod.sh", "hooks/lib", "settings")
    write("data/eu-a.json", "data/us-a.json", "README.md")
    write("envs/prod/code", text=text)
    assert read().files.keys() == {"code", *(f"../../{name}" for name in reached)}


@pytest.mark.parametrize(
    "text",
    [
        'cd "$(git rev-parse --show-toplevel)" && hooks/deploy',
        'cd "$(dirname "$(dirname "$(dirname "$0")")")" && hooks/deploy',
        'run(Path(__file__).resolve().parent.parent.parent / "hooks" / name)',
        'run(Path(__file__).parents[2] / "hooks" / name)',
        'join(os.path.dirname(os.path.dirname(os.path.dirname(__file__))), "hooks")',
        '"$ROOT"/hooks/deploy now',
        'command = "${var.repository}/hooks/${var.step}"',
        "script: '{{ top }}/hooks/deploy'",
        "$(find-top)/hooks/deploy",
        "sh ABSOLUTE/hooks/deploy",
        "sh ~/hooks/deploy",
        'sh "$HOME/hooks/deploy"',
    ],
)
def test_a_script_is_found_from_a_computed_folder(tmp_path, write, read, monkeypatch, text):
    monkeypatch.setenv("HOME", str(tmp_path))
    write("hooks/deploy", text="#!/bin/sh")
    write("hooks/lib", "app/main.py")
    write("envs/prod/code", text=text.replace("ABSOLUTE", str(tmp_path)))
    assert read().files.keys() == {"code", "../../hooks/deploy", "../../hooks/lib"}


def test_a_computed_path_takes_in_no_namesake_and_no_data(write, read):
    write("envs/prod/run.sh", "run.sh", "docs/index.html", "app/main.py")
    write("envs/prod/code", text="${path.module}/run.sh ${var.bucket}/docs $URL/docs/index.html")
    assert read().files.keys() == {"code", "run.sh"}


def test_a_users_script_does_not_take_in_their_home(write, read, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path_factory.mktemp("home")))
    write(home / "bin/deploy.sh", home / "notes", text='cd "$(dirname "$0")/.."')
    write("envs/prod/code", text="sh ~/bin/deploy.sh")
    assert read().files.keys() == {"code", str(home / "bin/deploy.sh")}


def test_a_script_is_found_by_a_computed_absolute_path(write, read, tmp_path_factory):
    (script := tmp_path_factory.mktemp("opt") / "prod.sh").write_text("reboot")
    write("envs/prod/code", text=f"sh {script.parent}/${{var.stage}}.sh")
    assert read().files.keys() == {"code", str(script)}


def test_a_targets_checkout_has_one_name_wherever_it_lies(tmp_path, write):
    for slot in "01":
        write(hosts := f".driftgate/cache/checkouts/{'a' * 16}/{slot}/hosts")
        found = tree.read(Code(tmp_path, [tmp_path / hosts]), tmp_path, ())
        assert list(found.files) == ["(repository)/hosts"]


def test_links_are_followed_and_a_loop_ends(tmp_path, write, read):
    write("shared/a", "other/b", "envs/prod/own")
    for name, to in {
        "dir": "../../shared",
        "file": "../../other/b",
        "loop": ".",
        "x": "gone",
    }.items():
        (tmp_path / "envs/prod" / name).symlink_to(to)
    before = read()
    write("shared/a", "other/b", text="edited")
    assert read().edited_since(before) == {"dir/a", "file"}


def test_in_the_configurations_folder_only_named_folders_count(write, read):
    write("deploy", text="sh steps/$1")
    write("steps/one", text="cat conf/a")
    write("conf/a", "k8s/web.yaml", "app/main.py", "README.md")
    assert read(".", text="apply -f k8s").files.keys() == {
        "deploy",
        "steps/one",
        "conf/a",
        "k8s/web.yaml",
    }


@pytest.mark.parametrize(
    ("command", "reached"),
    [
        ("systemctl restart api", set()),
        ("npm run migrate", {"package.json", "web/app.js"}),
        ("make deploy", {"Makefile", "Dockerfile", "src/app.py"}),
    ],
)
def test_a_build_file_counts_only_for_code_that_uses_its_tool(write, read, command, reached):
    write("Makefile", text="deploy:\n\tdocker build .")
    write("Dockerfile", ".gitlab-ci.yml", text="COPY src /app")
    write("package.json", text='{"scripts": {"migrate": "node web/app.js"}}')
    write("src/app.py", "web/app.js")
    write("scripts/fix.sh", text=command)
    assert read(".", text="scripts/fix.sh").files.keys() == {"scripts/fix.sh", *reached}


def test_a_file_that_is_run_always_counts(tmp_path, write, read):
    write("envs/prod/log")
    assert list(read(not_code=["log"], executed=[tmp_path / "envs/prod/log"]).files) == ["log"]


def test_a_checkout_in_another_folder_gives_the_same_digest(write, read):
    for top in ("0", "1"):
        write(f"{top}/.git/HEAD", f"{top}/net/main.tf", f"{top}/lib/a", text="../lib")
    first, second = (DigestInputs(read(f"{top}/net")).added_to(PLAN, DIGEST) for top in "01")
    assert first == second and first.inputs.keys() == {"main.tf", "../lib/a"}


def test_an_unchanged_file_is_read_once_and_an_edit_is_still_seen(
    tmp_path, write, read, monkeypatch
):
    monkeypatch.setattr("driftgate_adapters.backends._shared.inputs.content._SETTLED_AFTER", -60)
    write("envs/prod/a", "envs/prod/b")
    before = read()
    write("envs/prod/b", text="other words")
    after = read()
    assert after.files["a"].content is before.files["a"].content
    assert after.edited_since(before) == {"b"}
    (tmp_path / "envs/prod/a").chmod(0o755)
    assert read().edited_since(after) == {"a"}


def test_many_files_are_stored_and_named_by_folder(write, read):
    write(*(f"envs/prod/roles/{role}/{number}" for role in "ab" for number in range(80)))
    before = DigestInputs(read()).added_to(PLAN, DIGEST)
    write("envs/prod/roles/b/7", text="edited")
    after = DigestInputs(read()).added_to(PLAN, DIGEST)
    assert len(after.inputs) == 2 and after.inputs_changed_since(before) == ["roles/b/"]
    assert (
        after.digest != before.digest
        and after.inputs_changed_since(replace(before, inputs={})) == []
    )


async def test_a_file_that_planning_writes_is_told_from_an_edit_during_it(write, read):
    write("envs/prod/stamp", "envs/prod/script")
    looks = []

    async def look():
        looks.append(None)
        write("envs/prod/stamp", text=str(len(looks)))
        write("envs/prod/script", text="edited")

    async def files():
        return read()

    covered = [
        DigestInputs(now, written=written)
        for _, now, written in [await around(look, files) for _ in range(2)]
    ]
    assert [each.written for each in covered] == [{"stamp"}, {"stamp"}]
    assert covered[0].added_to(PLAN, DIGEST) == covered[1].added_to(PLAN, DIGEST)


def test_a_pointer_in_someones_own_clone_is_refused(write, read):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 1\n"
    write("envs/prod/app.zip", text=pointer)
    with pytest.raises(BackendError, match=r"pointer for app\.zip"):
        DigestInputs(read()).added_to(PLAN, DIGEST)


def test_too_many_files_are_an_error_that_names_one(write, read, monkeypatch):
    monkeypatch.setattr(tree, "MOST_FILES", 1)
    write("envs/prod/data/a", "envs/prod/data/b")
    with pytest.raises(BackendError, match=r"such as data/b\. List .* not_code"):
        read()
