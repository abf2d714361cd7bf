"""Inputs that once broke a parser, each as small as it can be."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftgate_adapters.backends._shared import hunks
from driftgate_adapters.backends.terraform import changes
from driftgate_adapters.backends.terraform.events import Transcript
from driftgate_adapters.editing import yaml_text
from driftgate_adapters.editing.text import CannotRewrite
from driftgate_adapters.monitoring.alerts import from_webhook
from driftgate_core.errors import BackendError
from driftgate_core.redaction import HIDDEN, Redactor
from tests.fuzz.bench import check_storable, entry, plan_of, play_of, read_plan, read_play
from tests.fuzz.mutation import examples
from tests.support.alerting import alert

SETTLED = {"format_version": "1.2", "output_changes": {"name": {"actions": ["no-op"]}}}
PLANNED = {"root_module": {"resources": [{"address": "t.x", "mode": "managed"}]}}


@pytest.mark.parametrize(
    "fault",
    [
        {"resource_changes": {}},
        {"resource_changes": 0},
        {"resource_changes": [{"address": "t.x", "change": {"actions": {"no-op": 1}}}]},
        {"resource_changes": [], "resource_drift": ""},
        {"resource_changes": [], "planned_values": PLANNED},
        {"planned_values": PLANNED},
    ],
)
def test_a_malformed_plan_with_a_settled_output_is_not_clean(fault):
    assert read_plan(SETTLED | {"resource_changes": []}).seen
    with pytest.raises(BackendError, match="Make it again"):
        read_plan(SETTLED | fault)


def test_a_reference_to_var_alone_is_passed_over():
    call = {"expressions": {"token": {"references": ["var"]}}}
    code = {"module_calls": {"m": call | {"module": {"variables": {"token": {}}}}}}
    assert read_plan(plan_of(entry({}, {"a": 1}), configuration={"root_module": code})).changes


def test_a_deposed_key_and_a_provisioners_type_are_spelled_out():
    code = {"resources": [{"address": "t.x", "provisioners": [{"type": "\0"}]}]}
    gone = entry({}, None, "delete") | {"deposed": "\ud800"}
    plan = read_plan(plan_of(gone, configuration={"root_module": code})).plan
    assert plan.unchecked == (r"\x00 on t.x (deposed \ud800)",)


def test_a_long_key_or_task_name_gives_an_address_that_can_be_indexed():
    long = "😀" * 3000
    planned = read_plan(plan_of(entry({}, {"a": 1}) | {"address": f't.x["{long}"]'}))
    for survey in (planned, read_play(play_of(name=long))):
        check_storable(survey)
        assert "(cut " in survey.changes[0].address


def test_an_alerts_address_is_short_whatever_its_labels():
    def address(one):
        return from_webhook(json.dumps({"alerts": [one]}).encode(), Redactor()).firing[0].address

    assert address(alert()) == "DiskFull (alert b819bfb17b12928d)"
    long = "😀" * 3000
    assert len(address(alert(long, **{f"{it}{long}": long for it in range(9)})).encode()) < 500


@pytest.mark.parametrize(
    "line",
    [
        '{"type": "diagnostic", "diagnostic": 1}',
        '{"type": "diagnostic", "diagnostic": {"severity": "error"}}',
        '{"type": "apply_start", "hook": {"resource": {"addr": null}}}',
        '{"type": "apply_start", "hook": 1}',
        '{"type": []}',
        "[" * 5000,
    ],
    ids=range(6),
)
def test_an_odd_line_of_an_apply_is_only_words(line):
    steps = []
    transcript = Transcript(lambda *step: steps.append(step))
    transcript.feed(line)
    assert (steps, transcript.errors(), transcript.quotes_others) == ([], "", True)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda result: json.dumps(result)[:-1],
        lambda result: result | {"status": "fine"},
        lambda result: result | {"items": ["a"]},
        lambda result: result | {"driftgate": "other"},
        lambda result: {"driftgate": "code", "path": "\0"},
    ],
)
def test_an_ansible_event_that_cant_be_read_fails_the_run(spoil):
    start, result = play_of()
    with pytest.raises(BackendError, match="can't read this Ansible's results"):
        read_play([start, spoil(result)])


def test_a_modules_diff_can_have_a_mapping_on_one_side_and_text_on_the_other():
    (change,) = read_play(play_of(diff={"before": {"a": 1}, "after": "gone"})).changes
    assert [(it.before, it.after) for it in change.diffs] == [("{a = 1}", '"gone"')]


@pytest.mark.parametrize("text", ["a: !!int x", "a: !!bool x", "a: 0x_", 'a: "\\U00110000"'])
def test_a_yaml_value_that_cant_be_made_leaves_its_file_alone(text):
    with pytest.raises(CannotRewrite, match="YAML"):
        yaml_text.value_of(*yaml_text.documents(text))


def test_hiding_one_named_value_makes_no_more_to_hide():
    assert Redactor().text("token=s token=e token=i") == " ".join([f"token={HIDDEN}"] * 3)


def test_of_secrets_that_start_alike_the_longest_is_hidden_whole():
    secrets = ["abc", "abc-d", "abc-de", "abc-def", "abc-def-g", "abd-ef"]
    assert Redactor(secrets).text(" ".join(secrets)) == " ".join([HIDDEN] * len(secrets))


def test_a_reordered_list_is_not_compared_pair_by_pair(monkeypatch):
    compared, alike = [], changes._alike
    monkeypatch.setattr(changes, "_alike", lambda *pair: compared.append(pair) or alike(*pair))
    items = list(range(300))
    assert alike(items, items[::-1]) and not alike(items, [*items[1:], -1])
    assert len(compared) <= len(items)


def test_two_edits_far_apart_in_a_long_text_stay_two_lines():
    old = [f"line {it}" if it % 3 else "" for it in range(5000)]
    new = ["first", *old[1:4000], *old[4001:]]
    assert list(hunks.hunks(old, new)) == [
        (range(1), range(1)),
        (range(4000, 4001), range(4000, 4000)),
    ]


@examples(100)
@given(*[st.lists(st.sampled_from("abcdefghijkl"), max_size=12)] * 2)
def test_the_hunks_of_long_texts_turn_one_into_the_other(old, new):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hunks, "_MOST_PAIRS", 4)
        found = list(hunks.hunks(old, new))
    made = list(old)
    for gone, come in reversed(found):
        made[gone.start : gone.stop] = new[come.start : come.stop]
    assert made == new
