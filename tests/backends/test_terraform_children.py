"""Which of a parent's entries the code declares. The values have the AWS provider's shapes."""

import json

import pytest

from driftgate_adapters.backends._shared.security.rules import Rules
from driftgate_adapters.backends.terraform import secrets
from driftgate_adapters.backends.terraform.baseline import Baseline
from driftgate_adapters.backends.terraform.children import Relations
from driftgate_adapters.backends.terraform.resources import Resource
from driftgate_adapters.backends.terraform.schema import Schema
from driftgate_adapters.backends.terraform.source import Declaration
from driftgate_adapters.backends.terraform.unplanned import Comparison, ComparisonContext
from driftgate_adapters.backends.terraform.values import Hasher
from driftgate_core.digest import Digester
from driftgate_core.model.memo import Memo
from driftgate_core.redaction import Redactor

HASHER = Hasher(Digester(b"key", "", ""))
LOOSE = {"optional": True, "computed": True}


def resource(kind, live, recorded=None):
    entry = {"address": f"{kind}.a", "type": kind, "change": {"actions": ["no-op"]}}
    return Resource(f"{kind}.{id(live)}", entry, recorded or live, live, live, {})


def scan(kind, live, *others, recorded=None, memo=None, ignored=()):
    """Return the first resource's unplanned changes, and its memo afterwards."""
    attributes = {
        name: LOOSE | {"type": ["set", "string"] if isinstance(value, list) else "string"}
        for name, value in live.items()
    }
    attributes["count"] = {"computed": True, "type": "number"}
    attributes |= {name: {"required": True, "type": "string"} for name in ignored}
    attributes["attachment"] = LOOSE | {"type": ["set", ["object", {}]]}
    parent = resource(kind, live, recorded)
    schemas = {kind: Schema({"attributes": attributes}), "aws_sns_topic_policy": None}
    relations = Relations([parent, *(resource(*each) for each in others)], schemas, HASHER, {})
    context = ComparisonContext(relations, Rules(), Redactor(), HASHER)
    declared = Declaration(ignored=set(ignored))
    old = memo and Baseline.of(memo)
    comparison = Comparison(parent, schemas[kind], old, declared, context)
    changes = list(comparison.changes())
    return changes, Memo(json.loads(json.dumps(comparison.baseline(changes).stored())))


def rule(port, *ranges, **more):
    item = {"protocol": "tcp", "from_port": port, "to_port": port, "cidr_blocks": list(ranges)}
    return item | {"security_groups": [], "self": False, "description": ""} | more


def group(*rules):
    return {"id": "sg-1", "ingress": list(rules), "egress": []}


def own(port, kind="ingress", **source):
    values = {"security_group_id": "sg-1", "ip_protocol": "tcp", "from_port": port, "to_port": port}
    return f"aws_vpc_security_group_{kind}_rule", values | source


def legacy(port, kind="ingress", **more):
    values = {"security_group_id": "sg-1", "protocol": "tcp", "from_port": port, "to_port": port}
    return "aws_security_group_rule", values | {"type": kind, "self": False} | more


LAN, VPN = "10.0.0.0/8", "192.168.0.0/16"
ALL = {"protocol": "-1", "from_port": 0, "to_port": 0}


@pytest.mark.parametrize(
    ("item", "child", "declared"),
    [
        (rule(443, LAN), own(443, cidr_ipv4=LAN), True),
        (rule(443, LAN), legacy(443, cidr_blocks=[LAN, VPN]), True),
        (rule(443, LAN, description="edited"), own(443, cidr_ipv4=LAN), True),
        (rule(0, LAN, **ALL), own(None, cidr_ipv4=LAN, ip_protocol="-1"), True),
        (rule(80, self=True), own(80, referenced_security_group_id="sg-1"), True),
        (rule(80, self=True), legacy(80, self=True), True),
        (rule(80, security_groups=["1/sg-2"]), legacy(80, source_security_group_id="sg-2"), True),
        (rule(22, LAN), own(443, cidr_ipv4=LAN), False),
        (rule(443, LAN, protocol="udp"), own(443, cidr_ipv4=LAN), False),
        (rule(0, LAN, **ALL), own(443, cidr_ipv4=LAN), False),
        (rule(443, LAN), own(None, cidr_ipv4=LAN, ip_protocol="-1"), False),
        (rule(443, LAN), own(443, "egress", cidr_ipv4=LAN), False),
        (rule(443, LAN), legacy(443, "egress", cidr_blocks=[LAN]), False),
        (rule(443, LAN), own(443, cidr_ipv4=LAN, security_group_id="sg-2"), False),
        (rule(80, self=True), own(80, cidr_ipv4=LAN), False),
        (
            rule(80, security_groups=["sg-2"]),
            own(80, security_group_id="sg-2", referenced_security_group_id="sg-1"),
            False,
        ),
    ],
)
def test_a_rule_is_declared_only_by_that_very_rule(item, child, declared):
    changes, _ = scan("aws_security_group", group(item), child, recorded=group())
    assert [change.expected for change in changes] == ([] if declared else [[]])


def test_a_range_added_to_a_declared_rule_is_taken_out_alone():
    live, child = group(rule(443, LAN, VPN)), own(443, cidr_ipv4=LAN)
    ((change,), _) = scan("aws_security_group", live, child)
    assert change.expected == [rule(443, LAN)] and VPN in change.weakens[0]


def test_a_user_of_the_same_name_declares_nothing_for_a_role():
    live = {"id": "ci", "managed_policy_arns": ["arn:a"]}
    for owner, found in (("role", 0), ("user", 1)):
        child = f"aws_iam_{owner}_policy_attachment", {owner: "ci", "policy_arn": "arn:a"}
        assert len(scan("aws_iam_role", live, child, recorded={"id": "ci"})[0]) == found


def statement(**more):
    return json.dumps({"Statement": [{"Effect": "Allow", "Action": "*", **more}]})


@pytest.mark.parametrize(
    ("kind", "name", "item", "child", "declared"),
    [
        (
            "aws_iam_role",
            "inline_policy",
            {"name": "web", "policy": statement()},
            ("aws_iam_instance_profile", {"id": "web", "name": "web", "role": "a"}),
            False,
        ),
        (
            "aws_iam_role",
            "inline_policy",
            {"name": "web", "policy": statement()},
            ("aws_iam_role_policy", {"name": "web", "role": "a", "policy": statement()}),
            True,
        ),
        (
            "aws_iam_user",
            "policy_names",
            "dev",
            ("aws_iam_user_group_membership", {"user": "a", "groups": ["dev"]}),
            False,
        ),
        (
            "aws_iam_user",
            "policy_names",
            "dev",
            ("aws_iam_user_policy", {"user": "a", "name": "dev", "policy": statement()}),
            True,
        ),
        (
            "aws_network_interface",
            "security_groups",
            "sg-1",
            (
                "aws_network_interface_sg_attachment",
                {"network_interface_id": "a", "security_group_id": "sg-1"},
            ),
            True,
        ),
        (
            "aws_network_interface",
            "attachment",
            {"instance": "i-1", "attachment_id": "x", "device_index": 0},
            ("aws_instance", {"id": "i-1", "network_interface": [{"network_interface_id": "a"}]}),
            True,
        ),
        (
            "aws_autoscaling_group",
            "target_group_arns",
            "arn:t",
            (
                "aws_autoscaling_attachment",
                {"autoscaling_group_name": "a", "lb_target_group_arn": "arn:t"},
            ),
            True,
        ),
    ],
)
def test_only_a_child_of_the_right_kind_declares_an_entry(kind, name, item, child, declared):
    live = {"id": "a", "attachment": [], name: [item]}
    assert len(scan(kind, live, child, recorded={"id": "a"})[0]) == (0 if declared else 1)


def test_a_rule_that_the_code_has_dropped_is_an_addition_if_it_is_there_still():
    live = group(rule(22, LAN))
    changes, memo = scan("aws_security_group", live, own(22, cidr_ipv4=LAN))
    assert changes == []
    for _ in range(2):
        changes, memo = scan("aws_security_group", live, memo=memo)
        assert [change.expected for change in changes] == [[]]


def test_an_ignored_attribute_has_a_baseline_too():
    def trusting(account):
        return {"id": "a", "assume_role_policy": statement(Principal={"AWS": account})}

    _, memo = scan("aws_iam_role", trusting("1"), ignored=["assume_role_policy"])
    ((change,), _) = scan("aws_iam_role", trusting("6"), memo=memo, ignored=["assume_role_policy"])
    assert "allows more (* 6)" in change.weakens[0]


def test_what_a_dropped_child_had_set_is_never_put_back_or_shown():
    shared = {"id": "t", "policy": statement(Principal={"AWS": "s3cret"})}
    default = {"id": "t", "policy": statement(Principal={"AWS": "owner"})}
    _, memo = scan("aws_sns_topic", shared, ("aws_sns_topic_policy", shared))
    for _ in range(2):
        changes, memo = scan("aws_sns_topic", default, recorded=shared, memo=memo)
        assert changes == []
    edited = {"id": "t", "policy": statement(Principal={"AWS": "stranger"})}
    for earlier in (memo, None):
        ((change,), kept) = scan("aws_sns_topic", edited, recorded=shared, memo=earlier)
        assert change.obstacle and "s3cret" not in f"{change.expected}{change.weakens}{kept}"


def test_an_endpoint_is_open_by_default_and_a_bucket_is_not():
    live = {"id": "a", "policy": statement(Principal="*")}
    assert [len(scan(kind, live)[0]) for kind in ("aws_vpc_endpoint", "aws_s3_bucket")] == [0, 1]


def test_a_second_policy_that_allows_everything_is_flagged_too():
    first, second = ({"name": name, "policy": statement()} for name in "ab")
    child = "aws_iam_role_policy", first | {"role": "r"}
    ((change,), _) = scan("aws_iam_role", {"id": "r", "inline_policy": [first, second]}, child)
    assert "wildcard" in change.weakens[0]


def test_on_the_first_scan_only_what_no_cloud_sets_is_an_addition():
    live = group(rule(443, LAN), rule(22, "0.0.0.0/0"))
    ((change,), _) = scan("aws_security_group", live)
    assert change.expected == [rule(443, LAN)]


def test_an_addition_outlasts_a_refresh_and_a_dismissal_covers_only_what_was_reported():
    _, memo = scan("aws_security_group", group())
    for _ in range(2):
        changes, memo = scan("aws_security_group", group(rule(22, LAN)), memo=memo)
        assert len(changes) == 1
    later = group(rule(22, LAN), rule(23, LAN))
    ((change,), _) = scan("aws_security_group", later, memo=Memo(memo.data, dismissed=True))
    assert change.expected == [rule(22, LAN)] and not change.obstacle


def test_an_entry_that_replaced_an_undeclared_one_is_not_simply_removed():
    _, memo = scan("aws_security_group", group(rule(443, LAN)))
    for _ in range(2):
        ((change,), memo) = scan("aws_security_group", group(rule(443, VPN)), memo=memo)
        assert "took the place" in change.obstacle


@pytest.mark.parametrize(
    ("recorded", "live", "found", "fixable"),
    [
        ({"count": 0}, {"count": 1}, False, False),
        ({"zone": ""}, {"zone": "us-east-1a"}, False, False),
        ({"policy": '{"A": ["x"]}'}, {"policy": '{ "A":"x" }'}, False, False),
        ({"size": 2}, {"size": 5}, True, False),
        ({"enable_key_rotation": True}, {"enable_key_rotation": False}, True, True),
        ({"policy": ""}, {"policy": '{"A": "x"}'}, True, True),
    ],
)
def test_a_setting_that_the_code_leaves_out(recorded, live, found, fixable):
    changes, memo = scan("aws_thing", live, recorded=recorded)
    assert [not change.obstacle for change in changes] == ([fixable] if found else [])
    after_a_refresh, memo = scan("aws_thing", live, memo=memo)
    assert [change.expected for change in after_a_refresh] == [
        change.expected for change in changes
    ]
    if found:
        assert scan("aws_thing", recorded, recorded=live, memo=memo)[0] == []


def test_a_memo_has_no_text_that_could_be_a_secret():
    old, new = (json.dumps({"db_password": password}) for password in ("0ld-s3cret", "n3w-s3cret"))
    live = {"config": new, "script": "unnamed-s3cret", "hosts": ["s3cret.internal"]}
    changes, memo = scan("aws_thing", live, recorded=live | {"config": old})
    assert len(changes) == 1 and "s3cret" not in json.dumps(memo.data)


@pytest.mark.parametrize(
    ("kind", "text", "copy_is_marked", "hidden"),
    [
        ("String", "30", False, False),
        ("String", "production", True, False),
        ("String", "x9-Tq2-made-elsewhere", True, True),
        ("SecureString", "production", False, True),
    ],
)
def test_a_plain_parameter_hides_nothing_else(kind, text, copy_is_marked, hidden):
    def entry(of, values, marked):
        change = {"after": values, "after_sensitive": {"value": marked}}
        return {"type": of, "change": change}

    entries = [
        entry("aws_ssm_parameter", {"name": "/a", "type": kind, "value": text}, True),
        entry("aws_thing", {"value": text}, copy_is_marked),
    ]
    secrets.learn_from(redactor := Redactor(), {"resource_changes": entries})
    assert redactor.reveals(f"it is {text} now") is hidden
