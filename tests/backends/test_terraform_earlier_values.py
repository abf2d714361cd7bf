"""What a receipt keeps of the values that a fix overwrites, and how additions are imported."""

from pathlib import Path

import pytest

from driftgate_adapters.backends.terraform.added import Addition
from driftgate_adapters.backends.terraform.additions import parts
from driftgate_adapters.backends.terraform.changes import Describer
from driftgate_adapters.backends.terraform.resources import Resource
from driftgate_adapters.backends.terraform.revert import earlier
from driftgate_adapters.backends.terraform.values import Hasher
from driftgate_core.digest import Digester
from driftgate_core.model.plan import Action
from driftgate_core.redaction import Redactor

DIGEST = Digester(b"key", "", "")
STORED = (
    '{"a.b":{"identity":"1f","was_missing":false,'
    '"values":[{"path":["tags","Team"],"value":"db","applied":"2e"}],'
    '"additions":[{"attribute":"route","value":[],"is_entries":true,"child_type":"","child":{}}],'
    '"lost":[],"weakens":[]}}'
)


def kept(live, wanted, **marks):
    change = {"actions": ["update"], "before": live, "after": wanted, **marks}
    entry, redactor = {"address": "a.b", "type": "a", "change": change}, Redactor()
    described = Describer(redactor, DIGEST).change(entry, Action.UPDATE, None)
    keeper = earlier.Keeper(Path(), redactor, Hasher(DIGEST))
    return keeper.earlier(Resource("a.b", entry, wanted, live, wanted, {}), described, ())


def test_a_stored_record_is_written_as_it_was_read():
    assert earlier.saved(earlier.loaded(STORED)) == STORED


def test_a_value_is_kept_without_the_secret_beside_it():
    secret = {"DB_PASSWORD": "hunter2-SECRET"}
    found = kept({"env": {"POOL": "9", **secret}}, {"env": {"POOL": "5", **secret}})
    assert [(each.path, each.value) for each in found.values] == [(["env", "POOL"], "9")]


@pytest.mark.parametrize(
    ("name", "value", "marks", "why"),
    [
        ("note", "hunter2-SECRET", {"after_sensitive": {"note": True}}, "secret"),
        ("password", "hunter2-SECRET", {}, "secret"),
        ("note", "word " * 2**14, {}, "too large"),
    ],
    ids=["marked", "named", "large"],
)
def test_a_value_is_kept_whole_or_not_at_all(name, value, marks, why):
    found = kept({name: value, "days": 90}, {name: "other-value", "days": 30}, **marks)
    assert [each.value for each in found.values] == [90]
    assert why in found.lost[0] and value not in earlier.saved({"a.b": found})


ANY = {"protocol": "-1", "from_port": 0, "to_port": 0}
DENY = {"rule_no": 50, "action": "deny", "protocol": "6", "from_port": 22, "to_port": 22}


@pytest.mark.parametrize(
    ("kind", "attribute", "item", "import_id"),
    [
        ("security_group", "egress", ANY | {"self": True}, "x-1_egress_all_0_0_self"),
        ("route_table", "route", {"cidr_block": "", "ipv6_cidr_block": "::/0"}, "x-1_::/0"),
        ("network_acl", "egress", DENY, "x-1:50:6:true"),
        ("iam_group", "policy_arns", "arn:aws:iam::1:policy/p", "ops/arn:aws:iam::1:policy/p"),
        ("iam_role", "inline_policy", {"name": "peek", "policy": "{}"}, "ops:peek"),
    ],
)
def test_an_entry_has_the_import_id_that_its_provider_documents(kind, attribute, item, import_id):
    live = {"id": "x-1", "name": "ops"}
    parent = Resource("a.b", {"type": f"aws_{kind}"}, live, live, live, {})
    (forms,) = parts.of(parent, Addition(attribute, [item], is_entries=True), None)
    assert forms[-1].import_id == import_id
