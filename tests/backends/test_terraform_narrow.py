"""Planning again and verifying only what was approved, and when the whole root is planned."""

import pytest

from driftgate_adapters.infra.terraform import reader
from driftgate_adapters.infra.terraform.program import Program
from driftgate_core.errors import BackendError
from tests.support.roots import MOTD

OTHER = 'resource "local_file" "other" {\n  filename = "other.txt"\n  content  = "other"\n}\n'


@pytest.fixture
def calls(monkeypatch):
    """Each plan and apply: a plan is "narrow" or "whole". `calls.alter` may change arguments."""

    class Calls(list):
        alter = staticmethod(lambda args: args)

    async def run(self, *args, real=Program.run, **how):
        if args[0] in ("plan", "apply"):
            narrow = any(it.startswith("-target") for it in args)
            made.append("apply" if args[0] == "apply" else "narrow" if narrow else "whole")
        return await real(self, *made.alter(args), **how)

    made = Calls()
    monkeypatch.setattr(Program, "run", run)
    return made


@pytest.fixture
async def drifted(root, watch, calls):
    root.build(MOTD + OTHER)
    (root / "motd.txt").write_text("edited")
    world = await watch()
    await world.scan()
    calls.clear()
    return world


@pytest.mark.both_tools
async def test_only_what_was_approved_is_changed_and_the_rest_is_looked_at_afterwards(
    root, drifted, calls
):
    (root / "other.txt").write_text("edited since")
    assert (await drifted.approve()).state == "verified"
    assert calls == ["narrow", "apply", "narrow", "whole"]
    assert [(root / it).read_text() for it in ("motd.txt", "other.txt")] == [
        "welcome",
        "edited since",
    ]
    assert (await drifted.proposal(2)).plan.addresses == ["local_file.other"]
    assert [each.address for each in await drifted.findings()] == ["local_file.other"]


async def test_a_look_that_read_nothing_verifies_nothing(root, drifted, calls):
    def miss(args):
        if "-detailed-exitcode" in args:
            (root / "motd.txt").write_text("edited again")
            return [it.replace("local_file.motd", "local_file.mistyped") for it in args]
        return args

    calls.alter = miss
    assert (await drifted.approve()).state == "unverified"


async def test_the_target_is_not_called_clean_until_all_of_it_is_seen(drifted, calls):
    calls.alter = lambda args: [*args, "-nonsense"] if calls[-1] == "whole" else args
    assert (await drifted.approve()).state == "verified" and await drifted.findings() == []
    assert await drifted.sql("SELECT result FROM targets") == [("error",)]


async def test_a_root_that_cannot_be_targeted_is_planned_whole(drifted, calls):
    calls.alter = lambda args: [*args, "-nonsense"] if calls[-1] == "narrow" else args
    assert (await drifted.approve()).state == "verified"
    assert calls == ["narrow", "whole", "apply", "narrow", "whole"]


async def test_new_code_is_reviewed_whole(root, drifted, calls):
    root.write('resource "terraform_data" "new" {}', "new.tf")
    assert (await drifted.approve()).state == "superseded" and "narrow" not in calls


GUARD = """lifecycle {
  precondition {
    condition     = !fileexists("${path.module}/stop")
    error_message = "Not now."
  }
}"""
WHOLE = {
    "a move": MOTD.replace('"motd"', '"renamed"')
    + OTHER
    + "moved {\n from = local_file.motd\n to = local_file.renamed\n}",
    "an import": MOTD
    + OTHER
    + 'resource "terraform_data" "a" {}\nimport {\n to = terraform_data.a\n id = "a"\n}',
    "an output": MOTD + OTHER + 'output "said" { value = local_file.motd.content }',
    "a destroy": MOTD,
    "a condition": MOTD + OTHER.replace("}", GUARD + "\n}"),
}


async def test_what_targeting_would_change_the_meaning_of_has_no_shortcut(root, drifted):
    async def shortcut():
        async with drifted.ctx.backends["network"].session() as session:
            return (await session.plan()).plan.shortcut

    assert await shortcut()
    for what, code in WHOLE.items():
        root.write(code)
        assert not await shortcut(), what


async def test_a_large_plan_is_read_aside_to_the_same_result(root, watch, monkeypatch):
    root.write('variable "key" {\n default = "marker-value"\n sensitive = true\n}\n' + MOTD)
    root.write(
        'resource "terraform_data" "a" {\n input = var.key\n provisioner "local-exec" {\n'
        ' command = "cat key; exit 1"\n}\n}',
        "more.tf",
    )
    (root / "key").write_text("marker-value")
    world = await watch()
    first = await world.scan()
    monkeypatch.setattr(reader, "LARGE_PLAN", 0)
    assert (await world.scan()).survey == first.survey
    assert "(sensitive)" in (await world.approve()).receipt.output
    assert b"marker-value" not in world.stored_bytes()
    with pytest.raises(BackendError, match="isn't JSON"):
        await reader.read("{", "The plan", None, None, None)
