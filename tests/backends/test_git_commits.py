"""Unapplied code names the commits that could explain it, in real repositories."""

from dataclasses import replace

import pytest

from driftgate_adapters.backends._shared.commits import with_commits
from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends._shared.workspace import workspace
from driftgate_adapters.backends.terraform.kind import TerraformKind
from driftgate_adapters.git import work_tree
from driftgate_adapters.git.program import Git
from driftgate_core.digest import Digester
from driftgate_core.model.edit import Via
from driftgate_core.model.plan import Action, Cause, Change
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.ports.backend import PlanResult, Session
from tests.support.programs import program
from tests.support.repository import Repository
from tests.support.world import team

pytestmark = pytest.mark.slow

MAIN = 'module "m" { source = "../modules/m" }\n' + "#\n" * 9


@pytest.fixture
def repository(tmp_path):
    made = Repository(tmp_path / "origin")
    made.commit({"infra/main.tf": MAIN, "modules/m/main.tf": ""})
    return made


def commit(repository, name, files, subject="Change"):
    repository.commit(files, subject)
    author = f"--author={name} <{name.lower()}@example.com>"
    repository.git("commit", "--amend", "--allow-empty", "--no-edit", author)
    return repository.git("rev-parse", "HEAD")


class Scanner:
    """Scans real code with a given result, since these tests are about the history."""

    def __init__(self, folder, table):
        self.target = TerraformKind.model_validate(
            {"kind": "terraform", **table}, context={"base": folder}
        )
        self.provisions = Provisions(
            Digester(b"key", "network", "prod"), folder=folder, cache=folder / "cache"
        )

    async def __call__(self, cause=Cause.CODE, only=(), gaps=(), **wanted):
        changes = tuple(Change(name, Action.UPDATE, cause, it) for name, it in wanted.items())

        async def plan(only=()):
            return PlanResult(Survey(None, frozenset(), unmanaged=changes, gaps=gaps))

        async with workspace(self.target, self.provisions) as ready:
            survey = await (await with_commits(Session(plan), self.target, ready)).survey(only)
        return {name: [edit.name for edit in edits] for name, edits in survey.edits.items()}


@pytest.fixture(params=["git", "path"])
async def scan(request, tmp_path, repository):
    """A scanner that has seen the code match."""
    cloned = {"path": "infra", "git": {"url": str(repository.path)}}
    plain = {"path": str(repository.path / "infra")}
    scanner = Scanner(tmp_path, cloned if request.param == "git" else plain)
    await scanner()
    return scanner


async def test_only_commits_to_the_targets_code_since_it_matched_are_named(repository, scan):
    commit(repository, "Applied", {"infra/a.tf": "1"})
    assert await scan() == {}
    commit(repository, "Ana", {"modules/m/main.tf": "2"})
    commit(repository, "Bo", {"infra/a.tf": "2"})
    commit(repository, "Writer", {"infra/README.md": "Words"})
    commit(repository, "Neighbour", {"other/main.tf": "1"})
    assert await scan(a="1") == {"a": ["Bo", "Ana"]}
    commit(repository, "Cy", {"infra/b.tf": "1"})
    assert await scan(a="1", b="1") == {"a": ["Bo", "Ana"], "b": ["Cy"]}
    commit(repository, "Di", {"infra/b.tf": "2"})
    assert await scan(b="2") == {"b": ["Di", "Cy"]}


async def test_git_is_not_asked_about_drift_or_known_code(repository, scan, monkeypatch):
    commit(repository, "Ana", {"infra/a.tf": "1"})
    await scan(a="1")
    commands, attempt = set(), Git.attempt

    async def recording(self, *args, cwd):
        commands.add(args[0])
        return await attempt(self, *args, cwd=cwd)

    monkeypatch.setattr(Git, "attempt", recording)
    commit(repository, "Bo", {"infra/b.tf": "1"})
    assert await scan(a="1") == {"a": ["Ana"]}
    commit(repository, "Bo", {"infra/b.tf": "2"})
    assert await scan(Cause.OUTSIDE, b="1") == {}
    checking_out = {"fetch", "rev-parse", "init", "checkout", "remote", "ls-files", "grep"}
    assert commands <= (checking_out if scan.target.git else set())


async def test_a_merge_is_named_only_for_lines_of_its_own(repository, scan):
    repository.git("checkout", "-b", "topic")
    commit(repository, "Ana", {"infra/main.tf": MAIN + "# end\n"})
    repository.git("checkout", "main")
    commit(repository, "Bo", {"infra/main.tf": "# start\n" + MAIN})
    repository.git("merge", "topic")
    assert sorted((await scan(a="1"))["a"]) == ["Ana", "Bo"]

    repository.git("checkout", "topic")
    commit(repository, "Neighbour", {"other/main.tf": "1"})
    repository.git("checkout", "main")
    repository.git("merge", "--no-commit", "topic")
    commit(repository, "Merger", {"infra/main.tf": MAIN + "# neither side's\n"})
    assert await scan(b="1") == {"b": ["Merger"]}


async def test_a_squash_names_its_co_authors(repository, scan):
    message = "Squash (#4)\n\nCo-authored-by: Bo <bo@example.com>\nCo-authored-by: Cy <c@x.io>"
    commit(repository, "Ana", {"infra/a.tf": "1"}, message)
    assert await scan(a="1") == {"a": ["Ana", "Bo", "Cy"]}


async def test_a_forced_push_that_drops_some_of_the_code_names_nobody(repository, scan):
    commit(repository, "Dropped", {"infra/a.tf": "1"})
    await scan()
    repository.git("reset", "--hard", "HEAD~")
    commit(repository, "Innocent", {"infra/b.tf": "1"})
    assert await scan(a="1") == {}
    commit(repository, "Later", {"infra/a.tf": "2"})
    assert await scan(a="2", b="1") == {"b": ["Later"]}


async def test_what_a_scan_did_not_see_is_not_taken_to_have_matched(repository, scan):
    commit(repository, "Ana", {"infra/a.tf": "1"})
    assert await scan(only=["b"], b="1") == {"b": ["Ana"]}
    await scan(gaps=(Gap.failure("a", "it timed out"),))
    commit(repository, "Bo", {"infra/a.tf": "2"})
    assert await scan(a="1", gaps=(Gap("c is unread", "c"),)) == {"a": ["Bo", "Ana"]}
    commit(repository, "Cy", {"infra/a.tf": "3"})
    assert await scan(c="1") == {}


async def test_a_first_scan_and_a_new_clone_name_nobody(tmp_path, repository):
    scan = Scanner(tmp_path, {"path": "infra", "git": {"url": str(repository.path)}})
    commit(repository, "Ana", {"infra/a.tf": "1"})
    assert await scan(a="1") == {}
    repository.git("reset", "--hard", "HEAD~")
    commit(repository, "Bo", {"infra/a.tf": "2"})
    scan.provisions = replace(scan.provisions, cache=tmp_path / "another")
    assert await scan(b="1") == {}


@pytest.mark.parametrize(
    ("file", "named"),
    [("main.tf", {}), ("new.tf", {}), ("terraform.tfstate", {"a": ["Ana"]})],
)
async def test_uncommitted_code_names_nobody(tmp_path, repository, file, named):
    scan = Scanner(tmp_path, {"path": str(repository.path / "infra")})
    await scan()
    commit(repository, "Ana", {"infra/a.tf": "1"})
    (repository.path / "infra" / file).write_text("edited")
    assert await scan(a="1") == named


async def test_a_shallow_clone_names_nobody_past_its_end(tmp_path, repository):
    repository.git("clone", "--depth=1", f"file://{repository.path}", str(tmp_path / "shallow"))
    shallow, scan = Repository(tmp_path / "shallow"), Scanner(tmp_path, {"path": "shallow/infra"})
    await scan()
    commit(repository, "Ana", {"infra/a.tf": "1"})
    commit(repository, "Neighbour", {"other/main.tf": "1"})
    shallow.git("fetch", "--depth=1")
    shallow.git("reset", "--hard", "origin/main")
    assert await scan(a="1") == {}


def test_the_head_is_read_from_packed_refs_and_linked_work_trees(tmp_path, repository):
    first = repository.git("rev-parse", "HEAD")
    repository.git("worktree", "add", "-b", "linked", str(tmp_path / "linked"))
    repository.git("worktree", "add", "--detach", str(tmp_path / "detached"))
    second = repository.commit()
    repository.git("pack-refs", "--all")
    heads = [work_tree.head_of(tmp_path / name) for name in ("origin", "linked", "detached")]
    assert heads == [second, first, first]
    assert work_tree.head_of(Repository(tmp_path / "empty").path) is None


async def test_a_real_plan_names_its_commit_and_keeps_its_digest(tmp_path, make_world):
    def code(value):
        backend = f'terraform {{\n backend "local" {{ path = "{tmp_path}/state" }}\n}}\n'
        return {"infra/main.tf": backend + value}

    repository = Repository(tmp_path / "code")
    repository.commit(code('resource "terraform_data" "old" {}\n'))
    world = await make_world(f"""{team()}
[targets.network]
kind = "terraform"
environment = "prod"
binary = "{program("tofu")}"
path = "infra"
git = {{ url = "{repository.path}" }}
""")
    await world.scan()
    both = 'resource "terraform_data" "old" {}\nresource "terraform_data" "new" {}\n'
    added = commit(repository, "Ana", code(both))
    commit(repository, "Neighbour", {"other/main.tf": "1"})
    await world.scan()
    assert "Ana" in world.chat.said() and "Neighbour" not in world.chat.said()
    async with world.ctx.store.write() as tx:
        edits = {each.address: each.changed_by for each in await tx.findings.open(["network"])}
        (edit,) = edits["terraform_data.new"]
        assert (edit.id, edit.via, edits["terraform_data.old"]) == (added, Via.GIT, ())
        assert (edit.actor, edit.email, edit.person) == ("Ana <ana@example.com>", "", None)
        reviewed = await tx.proposals.get(2)
        await tx.memos.save("network", {"(commit of the last scan)": None})
    async with world.session() as session:
        unexplained = await session.survey()
    assert not unexplained.edits and unexplained.plan.digest == reviewed.plan.digest
