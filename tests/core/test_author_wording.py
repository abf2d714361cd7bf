"""What a question says of a change, and which authors a full card has room for."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from driftgate_core.messages import authors, questions
from driftgate_core.messages.message import Message
from driftgate_core.model.edit import Edit, Via
from driftgate_core.model.finding import Finding, Remedy
from driftgate_core.model.plan import Action, Cause, Change, Diff
from driftgate_core.model.question import Question
from tests.support.fakes import words

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def finding(address, *diffs, by=(), **fields):
    change = replace(Change(address, Action.UPDATE, Cause.OUTSIDE, "", diffs), **fields)
    return Finding(1, "network", change, Remedy.FIX, NOW, changed_by=by)


def write(name, minute=0):
    return Edit(name, NOW + timedelta(minutes=minute), "Modify", Via.CONSOLE, name, name)


def question_about(world, drift):
    question = Question("key", drift.id, drift.address, "ana", NOW, "", "")
    return words(questions.asking("network", [question], [drift], "token", world.ctx.estate))


def authors_of(*findings):
    return words(authors.on_notice(findings, Message()))


async def test_a_deleted_resource_is_not_described_by_its_unset_attributes(world):
    diffs = Diff("bucket", None, '"assets"'), Diff("region", None, '"eu"')
    asked = question_about(world, finding("block", *diffs, action=Action.CREATE))
    assert "block: it is missing" in asked
    assert "not set" not in asked


async def test_an_added_rule_is_shown_as_one_entry_with_its_port(world):
    rule = '{cidr_blocks = ["0.0.0.0/0"], from_port = 22, protocol = "tcp", to_port = 22}'
    drift = finding("group", Diff("ingress", rule, None), Diff("name", '"a"', '"b"'))
    assert f"ingress now has {rule}, and 1 more difference" in question_about(world, drift)


def test_doubt_about_one_resource_is_not_said_of_the_others():
    role = finding("role", by=(write("ana"), write("ben")))
    assert "Several writes could explain this:" in authors_of(role)
    queue = finding("queue", by=(write("cy"),))
    assert "Several writes could explain role:" in authors_of(role, queue)


def test_later_harmless_writes_leave_room_for_whoever_weakened_security():
    opened = finding("group", by=(write("ana"),), weakens=("open to the world",))
    harmless = [finding(name, by=(write(name, 5),)) for name in ("ben", "cy", "dee")]
    shown = authors_of(*harmless, opened)
    assert "“ana”" in shown
    assert "And 1 more author" in shown
