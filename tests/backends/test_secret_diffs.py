"""A difference hides its secrets, old and new, and nothing else."""

import base64
import json

import pytest

from driftgate_adapters.backends._shared.diff import Differ
from driftgate_adapters.backends.ansible import lines, lookup_secrets
from driftgate_adapters.backends.kubernetes import secrets
from driftgate_core.redaction import HIDDEN, Redactor

KNOWN = "kn0wn-Xq7z"


def changes(before, after):
    diffs = Differ(Redactor([KNOWN])).between(before, after)
    sides = (f"{diff.before or ''} > {diff.after or ''}".strip() for diff in diffs)
    return [each.replace(HIDDEN, "§").replace('"', "") for each in sides]


@pytest.mark.parametrize(
    ("before", "after", "shown"),
    [
        ("TOKEN=a1\nstart app\n", "TOKEN=a1\nrm -rf /srv\n", ["start app >", "> rm -rf /srv"]),
        ("a\npassword = one\n", "a\npassword = two\n", ["password = § >", "> password = §"]),
        (
            "login swordfish\nstop App-7f3a9\n",
            f"login {KNOWN}\n",
            ["login § >", "stop App-7f3a9 >", "> login §"],
        ),
        ("url 0ld-Xq7z\nstop app", f"dsn {KNOWN}", ["url § >", "stop app >", "> dsn §"]),
        ("db://older@one", f"db://{KNOWN}@two", ["db://§@one > db://§@two"]),
        ("older", KNOWN, ["§ > §"]),
        (f"ping {KNOWN}", "rm -rf /srv", ["ping § > rm -rf /srv"]),
        (["--token", "one", "-v"], ["--token", "two", "-q"], ["§ >", "-v >", "> §", "> -q"]),
        (["-k", "older"], ["-k", KNOWN], ["§ >", "> §"]),
        (
            {"secret": "a", "secretName": "a"},
            {"secret": "b", "secretName": "b"},
            ["§ > §", "a > b"],
        ),
    ],
)
def test_what_is_shown_of_a_change(before, after, shown):
    assert changes(before, after) == shown


def test_a_list_of_accounts_is_no_secret_for_its_name():
    (diff,) = lines.between("passwd", "root:x:0\nana:x:1\n", "root:x:0\n", Redactor())
    assert diff.before == "ana:x:1"


@pytest.mark.parametrize("name", ["vault-token.txt", "mongo.key", ".erlang.cookie"])
def test_a_file_of_one_generated_word_is_a_secret_if_its_name_hints_at_one(name):
    (diff,) = lines.between(name, "", "q7Zk4Lm9Xw2Rt8Bn5Vc3\n", Redactor())
    assert diff.after == HIDDEN


def test_everyday_words_in_a_secret_hide_nothing_elsewhere():
    source = {"type": "prometheus", "url": "http://prometheus:9090", "header": KNOWN}
    data = {"a.json": json.dumps(source), "level": "warning", "password": "swordfish"}
    data["b.yaml"] = "enabled: true\nlevel: debug"
    encoded = {key: base64.b64encode(value.encode()).decode() for key, value in data.items()}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "data": encoded}
    secrets.learn_from(redactor := Redactor(), secret)
    ordinary = "warning: http://prometheus:9090 has enabled: true"
    assert redactor.text(f"{ordinary} {KNOWN} swordfish") == f"{ordinary} {HIDDEN} {HIDDEN}"


def test_a_word_that_an_ignore_rule_spells_out_stays_in_names_only():
    redactor = Redactor(["payments", KNOWN])
    redactor.keep_in_names(["configmap/a data.payments"])
    diffs = Differ(redactor).between({}, {"payments": "payments", KNOWN: "x"}, "data")
    assert {diff.path: diff.after for diff in diffs} == {
        "data.payments": HIDDEN,
        f'data["{HIDDEN}"]': '"x"',
    }


@pytest.mark.parametrize(
    ("plugin", "term", "value", "hidden"),
    [
        ("hashi_vault", "kv/app", "swordfish", True),
        ("env", "DB_PASSWORD", "swordfish", True),
        ("pipe", "./fetch", "plain-words-only", True),
        ("env", "STAGE", "production", False),
        ("env", "HOME", "/home/ana", False),
        ("env", "DB", "db.example.com", False),
        ("file", "ana.pub", "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5 ana", False),
        ("file", "nginx.conf", "listen 80;\nroot /srv/shop;", False),
    ],
)
def test_which_of_a_lookups_values_are_secrets(plugin, term, value, hidden):
    lookup_secrets.learn(redactor := Redactor(), plugin, [term], [value])
    assert redactor.reveals(value) is hidden
