"""Planning again and verifying only what was approved, and when the whole root is planned."""

import pytest

from driftgate_adapters.backends.terraform import reader
from driftgate_adapters.backends.terraform.program import Program
from driftgate_core.errors import BackendError
from tests.support.roots import MOTD
from tests.support.world import ANA

OTHER = 'resource "local_file" "other" {\n  filename = "other.txt"\n  content  = "other"\n}\n'


@pytest.fixture
def calls(monkeypatch):
    """Each plan and apply: a plan is "narrow" or "whole". `calls.alter` may change arguments."""

    class Calls(list):
        alter = staticmethod(lambda args: args)

    async def run(self, *args, real=Program.run, **how):
        if args[0] in ("plan", "apply"):
            narrow = any(arg.startswith("-target") for arg in args)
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
@pytest.mark.slow
async def test_only_what_was_approved_is_changed_and_the_rest_is_scanned_afterwards(
    root, drifted, calls
):
    (root / "other.txt").write_text("edited since")
    assert (await drifted.approve()).state == "verified"
    assert calls == ["narrow", "apply", "narrow", "whole"]
    assert [(root / name).read_text() for name in ("motd.txt", "other.txt")] == [
        "welcome",
        "edited since",
    ]
    assert (await drifted.proposal(2)).plan.addresses == ["local_file.other"]
    assert [each.address for each in await drifted.findings()] == ["local_file.other"]


async def test_a_narrow_plan_that_read_nothing_verifies_nothing(root, drifted, calls):
    def miss(args):
        if "-detailed-exitcode" in args:
            (root / "motd.txt").write_text("edited again")
            return [arg.replace("local_file.motd", "local_file.mistyped") for arg in args]
        return args

    calls.alter = miss
    assert (await drifted.approve()).state == "unverified"


async def test_a_failure_of_the_scan_of_the_rest_is_reported(drifted, calls):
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
VALIDATED = """
data "local_file" "own" { filename = "main.tf" }
variable "size" {
  default = 1
  validation {
    condition     = var.size > 0
    error_message = "Too small."
  }
}
"""
WHOLE = {
    "a move": MOTD.replace('"motd"', '"renamed"')
    + OTHER
    + "moved {\n from = local_file.motd\n to = local_file.renamed\n}",
    "an import": MOTD
    + OTHER
    + 'resource "terraform_data" "a" {}\nimport {\n to = terraform_data.a\n id = "a"\n}',
    "an output": MOTD + OTHER + 'output "said" { value = local_file.motd.content }',
    "a destroy": MOTD,
    "a provisioner": MOTD
    + OTHER
    + 'resource "terraform_data" "a" {\n provisioner "local-exec" { command = "true" }\n}',
    "a validation beside data": MOTD + OTHER + VALIDATED,
    "a condition": MOTD + OTHER.replace("}", GUARD + "\n}"),
}


@pytest.mark.slow
async def test_what_targeting_would_change_the_meaning_of_has_no_shortcut(root, drifted):
    async def narrow_digest():
        async with drifted.session() as session:
            return (await session.plan()).plan.narrow_digest

    assert await narrow_digest()
    for what, code in WHOLE.items():
        root.write(code)
        assert not await narrow_digest(), what


@pytest.mark.slow
async def test_a_large_plan_is_read_in_another_process_with_the_same_result(
    root, watch, monkeypatch
):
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


@pytest.mark.slow
async def test_a_secret_that_only_the_whole_plan_meets_stays_hidden(root, watch, calls):
    code = 'data "local_sensitive_file" "key" { filename = "key" }\n'
    code += 'resource "terraform_data" "a" { input = "marker-of-new" }\n'
    (root / "key").write_text("the-old-one")
    root.build(code)
    (root / "key").write_text("marker-of-new")
    root.edit("marker-of-new", "plain")
    world = await watch()
    await world.scan()
    calls.clear()
    proposal = await world.approve()
    assert proposal.state == "verified" and calls[:3] == ["narrow", "whole", "apply"]
    assert b"marker-of-new" not in world.stored_bytes()


@pytest.mark.slow
async def test_a_variable_that_changed_since_the_review_shows_the_whole_plan(root, watch):
    root.write('said = "other"', "terraform.tfvars")
    root.build(MOTD + 'variable "said" {}\n' + OTHER.replace('= "other"', "= var.said"))
    (root / "motd.txt").write_text("edited")
    world = await watch()
    await world.scan()
    root.write('said = "new"', "terraform.tfvars")
    assert (await world.approve()).state == "superseded"


@pytest.mark.slow
async def test_a_resource_that_was_read_and_is_gone_is_not_verified(root, watch, calls):
    root.write(MOTD.replace("{", '{\n count = fileexists("../done") ? 0 : 1', 1))
    world = await watch()
    await world.scan()

    def vanish(args):
        if "-detailed-exitcode" in args:
            (root / "motd.txt").rename(root / "../done")
        return args

    calls.alter = vanish
    assert (await world.approve()).state == "unverified" and "narrow" in calls


@pytest.mark.slow
async def test_a_stop_before_the_rest_is_seen_leaves_a_scan_wanted(drifted, calls):
    scanned_at = drifted.clock.now()
    drifted.clock.advance(minutes=5)
    calls.alter = lambda args: (calls[-1] == "whole" and drifted.ctx.halt.set()) or args
    assert (await drifted.approve()).state == "verified"
    assert await drifted.sql("SELECT name FROM targets WHERE wanted") == [("network",)]
    (target,) = (await drifted.ok(ANA, "targets")).data["targets"]
    assert (target["result"], target["scanned_at"]) == ("clean", scanned_at.isoformat())


@pytest.mark.slow
async def test_a_partial_fix_takes_along_the_replacement_that_it_triggers(root, watch):
    code = 'resource "terraform_data" "a" { input = 1 }\n'
    code += 'resource "terraform_data" "b" {\n'
    code += "  lifecycle { replace_triggered_by = [terraform_data.a] }\n}"
    root.build(MOTD + code)
    root.edit("input = 1", "input = 2")
    (root / "motd.txt").write_text("edited")
    world = await watch()
    await world.scan()
    assert (await world.proposal()).plan.safe == ("local_file.motd",)
    await world.ok(ANA, "fix terraform_data.a")
    assert (await world.proposal(2)).plan.addresses == ["terraform_data.b", "terraform_data.a"]
    assert (await world.break_glass(2)).state == "verified"


async def test_a_partial_fix_is_stopped_by_a_condition_on_another_resource(root, watch):
    root.build(MOTD + OTHER.replace("}", GUARD + "\n}"))
    for name in ("motd.txt", "other.txt"):
        (root / name).write_text("edited")
    world = await watch()
    await world.scan()
    await world.ok(ANA, "fix local_file.motd")
    (root / "stop").touch()
    proposal = await world.approve(2)
    assert "Not now." in proposal.receipt.error and not proposal.was_applied
