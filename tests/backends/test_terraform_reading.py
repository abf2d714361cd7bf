"""Reading plans, for what the local provider can't be made to do."""

import json

import pytest

from driftgate_adapters.backends.terraform import survey
from driftgate_core.digest import Digester
from driftgate_core.errors import BackendError
from driftgate_core.messages import plan_text
from driftgate_core.messages.review import review
from driftgate_core.redaction import Redactor
from tests.support.fakes import words
from tests.support.sample_plans import SAMPLES
from tests.support.world import team

CAPTURED = '[targets.network]\nkind = "terraform"\nenvironment = "prod"\nplan_json = "plan.json"'


def read(plan):
    about = survey.SurveyContext("Terraform")
    return survey.read(plan, about, Redactor(), Digester(b"k", "t", "e")).survey


def entry(before, after, actions=("update",), **marks):
    change = {"actions": list(actions), "before": before, "after": after, **marks}
    return {"address": "t.x", "mode": "managed", "type": "t", "change": change}


def plan_of(change, drift=None):
    return {
        "format_version": "1.2",
        "resource_changes": [change],
        "resource_drift": [drift] if drift else [],
    }


def diff_lines(before, after, **marks):
    (change,) = read(plan_of(entry(before, after, **marks))).changes
    return [line.strip() for line in plan_text.detail(change).splitlines()[1:]]


@pytest.mark.parametrize("name", SAMPLES)
async def test_the_plans_of_other_releases_are_understood(make_world, tmp_path, name):
    plan, expected = SAMPLES[name]
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    world = await make_world(team() + CAPTURED)
    scanned = await world.scan()
    actions = [change.action for change in scanned.survey.changes]
    assert {action: actions.count(action) for action in actions} == expected
    assert scanned.result == ("drifted" if actions else "clean")
    assert all(change.address in words(world.chat.top()[0]) for change in scanned.survey.changes)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_plan_as_powershell_saves_it(make_world, tmp_path, encoding):
    text = json.dumps(plan_of(entry({"a": 1}, {"a": 2})), indent=1)
    (tmp_path / "plan.json").write_text(text, encoding=encoding, newline="\r\n")
    assert (await (await make_world(team() + CAPTURED)).scan()).result == "drifted"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("PK\x03\x04", "isn't JSON"),
        ("[" * 100_000, "levels deep"),
        ("{}", "isn't the output"),
        ('{"format_version": "2.0"}', "newer format"),
        ('{"format_version": "1.0", "values": {}}', "a state, not a plan"),
        ('{"format_version": "1.0", "resource_changes": [7]}', "isn't shaped like"),
        ('{"format_version": "1.0", "resource_changes": []}', "covered nothing"),
        ('{"format_version": "1.0", "resource_changes": [], "errored": true}', "ended in an error"),
    ],
    ids=range(8),
)
async def test_what_is_not_a_whole_plan_is_never_clean(make_world, tmp_path, text, said):
    (tmp_path / "plan.json").write_text(text)
    assert said in (await (await make_world(team() + CAPTURED)).scan()).error


def test_an_unknown_action_is_not_guessed_at():
    with pytest.raises(BackendError, match="doesn't know: explode"):
        read(plan_of(entry({}, {}, ["explode"])))


def test_a_rule_added_to_a_set_of_blocks_is_one_line():
    https = {"port": 443, "cidr": ["10.0.0.0/8"], "note": ""}
    ssh = {"port": 22, "cidr": ["0.0.0.0/0"], "note": ""}
    assert diff_lines({"ingress": [ssh, https]}, {"ingress": [https | {"note": None}]}) == [
        '- ingress: {port = 22, cidr = ["0.0.0.0/0"]}'
    ]


def test_an_edited_block_is_paired_with_the_most_similar_and_a_tag_is_shown_once():
    ssh, https = ({"port": port, "to": port, "proto": "tcp", "cidr": "a"} for port in (22, 443))
    before = {"ingress": [ssh, https], "tags": {"k": "1"}, "tags_all": {"k": "1"}}
    after = {"ingress": [https | {"cidr": "b"}], "tags": {"k": "2"}, "tags_all": {"k": "2"}}
    assert diff_lines(before, after) == [
        '~ ingress[0].cidr: "a" → "b"',
        '- ingress: {port = 22, to = 22, proto = "tcp", cidr = "a"}',
        '~ tags.k: "1" → "2"',
    ]


def test_a_change_inside_a_nested_block_names_its_path():
    before, after = ({"disk": [{"name": "a", "size": size}]} for size in (10, 20))
    assert diff_lines(before, after, replace_paths=[["disk", 0, "size"]]) == [
        "~ disk[0].size (forces replacement): 10 → 20"
    ]


def test_a_policy_is_compared_as_json():
    before, after = (
        {
            "policy": json.dumps(
                {"Statement": [{"Effect": "Allow", "Action": action}]}, indent=len(action)
            )
        }
        for action in ("*", "s3:GetObject")
    )
    assert diff_lines(before, after) == ['~ policy.Statement[0].Action: "*" → "s3:GetObject"']


def test_long_text_shows_the_lines_that_differ():
    before, after = ({"conf": f"one\n{line}\nthree"} for line in ("two", "2"))
    assert diff_lines(before, after) == ['- conf line 2: "two"', '+ conf line 2: "2"']


def test_a_card_shows_where_two_long_values_differ():
    before, after = ({"arn": "x" * 500 + suffix} for suffix in ("old", "new"))
    short = plan_text.short(read(plan_of(entry(before, after))).changes)
    assert 'xold"' in short and 'xnew"' in short


@pytest.mark.parametrize(
    ("before", "after", "marks"),
    [
        ({"a": "S3CR3T"}, {"a": "x"}, {"before_sensitive": True}),
        ({"a": "S3CR3T"}, {"a": "x"}, {"after_sensitive": {"a": True}}),
        ({"a": ["x"]}, {"a": ["x", "S3CR3T"]}, {"after_sensitive": {"a": [False, True]}}),
        ({"a": {"S3CR3T": 1}}, {"a": {}}, {"before_sensitive": {"a": True}}),
        ({"env": {"DB_PASSWORD": "S3CR3T"}}, {"env": None}, {}),
        ({"env": [{"name": "DB_PASSWORD", "value": "S3CR3T"}]}, {"env": []}, {}),
        ({"a": '{"api_key": "S3CR3T"}'}, {"a": '{"api_key": "x"}'}, {}),
        ({"a": "pw S3CR3T"}, {"a": "pw n3w-one", "b": "n3w-one"}, {"after_sensitive": {"b": True}}),
    ],
)
def test_a_secret_never_reaches_a_diff(before, after, marks):
    plan = read(plan_of(entry(before, after, **marks))).plan
    assert plan.changes[0].diffs and "S3CR3T" not in f"{plan}{list(review(plan, ''))}"


@pytest.mark.parametrize(
    ("recorded", "live", "wanted", "cause"),
    [(1, 2, 1, "outside"), (1, 1, 2, "code"), (1, 2, 3, "both")],
)
def test_a_hand_edit_is_told_from_unapplied_code(recorded, live, wanted, cause):
    drift = entry({"size": recorded, "tags": None}, {"size": live, "tags": {}})
    change = entry({"size": live, "tags": {}}, {"size": wanted, "tags": {}})
    assert read(plan_of(change, drift)).changes[0].cause == cause


@pytest.mark.parametrize(("live", "result"), [({}, "clean"), ({"ssh": "open"}, "drifted")])
async def test_outside_changes_with_nothing_to_apply_have_nothing_to_approve(
    make_world, tmp_path, live, result
):
    now = {"rules": live}
    plan = plan_of(entry(now, now, ["no-op"]), entry({"rules": None}, now))
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    world = await make_world(team() + CAPTURED)
    assert [(await world.scan()).result for _ in range(2)] == [result] * 2
    assert await world.states() == []
    assert ['rules.ssh: "open"' in words(message) for message in world.chat.top()] == [True] * len(
        live
    )
