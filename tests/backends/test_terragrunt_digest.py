"""What a unit's hooks run can't change after the review without changing the digest."""

import pytest

from tests.support.repository import Repository
from tests.support.units import Layout
from tests.support.world import team

pytestmark = pytest.mark.slow
HOOKS = """
before_hook "fetch_token" {
  commands = ["apply"]
  execute  = ["echo", get_env("TG_ARGUMENT")]
}
before_hook "generated" {
  commands = ["apply"]
  execute  = ["sh", "go.sh"]
}
after_hook "in_a_folder" {
  commands    = ["apply"]
  working_dir = "${get_repo_root()}/build"
  execute     = ["make", "publish"]
}
after_hook "from_the_top" {
  commands = ["apply"]
  execute  = ["sh", "-c", "cd ${get_repo_root()} && sh ops/deploy"]
}
"""
BODY = """
inputs = { value = "1" }
generate "script" {
  path      = "go.sh"
  if_exists = "overwrite"
  contents  = get_env("TG_SCRIPT")
}
"""


async def test_the_digest_covers_what_hooks_run(tmp_path, make_world, monkeypatch):
    repository, layout = Repository(tmp_path / "repo"), Layout(tmp_path / "repo")
    layout.unit("app", BODY, terraform=HOOKS)
    files = ("build/Makefile", "ops/deploy")
    repository.commit(dict.fromkeys([*files, "live/app/go.sh", "notes/todo"], "old"))
    variables = ("TG_ARGUMENT", "TG_SCRIPT")
    for name in variables:
        monkeypatch.setenv(name, "old")
    world = await make_world(team() + layout.target("live/app"))

    async def digest():
        async with world.session() as session:
            return (await session.plan()).plan.digest

    seen = [await digest()]
    layout.write("notes/todo", "new")
    assert await digest() == seen[0]
    for name in (*files, *variables):
        if name in files:
            layout.write(name, "new")
        else:
            monkeypatch.setenv(name, "new")
        seen.append(await digest())
        assert seen[-1] != seen[-2], name
