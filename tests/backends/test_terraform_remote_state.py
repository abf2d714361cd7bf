"""Which roots read which others' outputs through `terraform_remote_state`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from driftgate_adapters.backends.terraform.remote_state import RemoteState, outputs_used
from driftgate_adapters.backends.terraform.state_names import name_of
from driftgate_bot.local import local_actor
from tests.support.roots import MOTD, Root
from tests.support.world import team

S3, BLOB = {"bucket": "b", "key": "net"}, {"storage_account_name": "a", "container_name": "c"}
ACME = {"organization": "acme"}


def name(backend, config, workspace="default"):
    return name_of(backend, config, workspace, Path("/roots/app"), {})


@pytest.mark.parametrize(
    ("owner", "reader"),
    [
        (("local", {"path": "/roots/net/s"}), ("local", {"path": "../net/s"})),
        (("local", {}, "eu"), ("local", {"path": "terraform.tfstate.d/eu/terraform.tfstate"})),
        (("s3", {**S3, "region": "x", "workspace_key_prefix": None}), ("s3", S3)),
        (("s3", S3, "eu"), ("s3", {**S3, "key": "env:/eu/net"})),
        (("gcs", {"bucket": "b", "prefix": "net/"}), ("gcs", {"bucket": "b", "prefix": "net"})),
        (("azurerm", {**BLOB, "key": "k"}, "eu"), ("azurerm", {**BLOB, "key": "kenv:eu"})),
        (
            ("cloud", {**ACME, "workspaces": {"name": None, "tags": ["net"]}}, "net-eu"),
            ("remote", {**ACME, "workspaces": {"prefix": "net-"}}, "eu"),
        ),
        (
            ("remote", {**ACME, "hostname": "app.terraform.io", "workspaces": {"name": "n"}}),
            ("remote", {**ACME, "workspaces": [{"name": "n"}]}),
        ),
        (("pg", {"conn_str": "postgres://a:b@db/s"}), ("pg", {"conn_str": "postgres://c@db/s"})),
        (("http", {"address": "https://a:b@h/net"}), ("http", {"address": "https://h/net"})),
        (("pg", {"conn_str": "postgres://db:5432/s"}), ("pg", {"conn_str": "dbname='s' host=db"})),
        (("http", {"address": "https://h/?s=a&token=t"}), ("http", {"address": "https://h?s=a"})),
        (("consul", {"path": "net"}, "eu"), ("consul", {"path": "net-env:eu"})),
        (("consul", {"path": "net", "access_token": "t"}), ("consul", {"path": "net"})),
    ],
)
def test_a_state_has_one_name_however_it_is_written(owner, reader):
    assert name(*owner) == name(*reader) is not None


def test_other_states_have_other_names():
    states = [
        ("s3", S3),
        ("s3", S3, "eu"),
        ("s3", {**S3, "workspace_key_prefix": "w"}, "eu"),
        ("s3", {**S3, "bucket": "other"}),
        ("gcs", S3),
        ("remote", {**ACME, "workspaces": {"name": "a"}}),
        ("remote", {**ACME, "workspaces": {"name": "b"}}),
        ("pg", {"conn_str": "host=db dbname=a"}),
        ("pg", {"conn_str": "host=db dbname=b"}),
        ("http", {"address": "https://h/?state=a"}),
        ("http", {"address": "https://h/?state=b"}),
    ]
    assert len({name(*each) for each in states}) == len(states)


def test_a_database_can_be_named_by_libpq_variables():
    owner = name_of("pg", {}, "default", None, {"PGHOST": "db", "PGDATABASE": "a"})
    assert owner == name("pg", {"conn_str": "postgres://db/a"}) != name("pg", {})


@pytest.mark.parametrize(
    ("source", "used"),
    [
        ('a = NET.outputs.vpc\nb = NET.outputs["zone"].id', ("vpc", "zone")),
        ('a = NET[var.keys["x"]].outputs.vpc', ("vpc",)),
        ('a = lookup(NET.outputs, "vpc", null)', ("vpc",)),
        ('{"a": "${NET.outputs[\\"vpc\\"]}"}', ("vpc",)),
        ("a = NET-2.outputs.vpc", ()),
        ("a = NET.outputs.vpc\nb = NET.outputs", None),
        ("a = NET.outputs[var.name]", None),
        ('a = merge(NET.outputs, "vpc")', None),
        ("a = [for each in NET : each.outputs.vpc]", None),
    ],
)
def test_the_outputs_that_code_takes(source, used):
    remote = RemoteState("", "terraform_remote_state", "net", {})
    assert outputs_used(remote, source.replace("NET", "data.terraform_remote_state.net")) == used


def reading(folder, output):
    return f"""
data "terraform_remote_state" "net" {{
  backend   = "local"
  workspace = "eu"
  config    = {{ workspace_dir = "{folder}" }}
}}
locals {{ value = data.terraform_remote_state.net.outputs.{output} }}
resource "terraform_data" "copy" {{ input = local.value }}
"""


@pytest.mark.slow
def test_the_command_line_names_the_readers_and_scans_them_after_the_run(root, tmp_path):
    states, settings = tmp_path / "states", tmp_path / "net.tfbackend"
    settings.write_text(f'workspace_dir = "{states}"')
    outputs = 'output "id" { value = local_file.motd.id }\noutput "zone" { value = "a" }\n'
    root.write(MOTD + outputs + 'terraform {\n backend "local" {}\n}')
    root.run("init", f"-backend-config={settings}")
    root.run("workspace", "new", "eu")
    root.run("apply", "-auto-approve")
    app, dns = (Root(tmp_path / each, Path(root.binary).name) for each in ("app", "dns"))
    app.write(reading(states, "id"), "inner/main.tf")
    app.build('module "inner" {\n source = "./inner"\n count = 1\n}')
    dns.build(reading(states, "zone"))
    root.edit("welcome", "hello")
    keys = f'workspace = "eu"\nbackend_config = ["{settings}"]\nreplaceable = ["local_file"]'
    network = root.target(extra=keys)
    people = team().replace('"cli:cy"', f'"{local_actor().account}"')
    (tmp_path / "driftgate.toml").write_text(
        people + network + app.target("app") + dns.target("dns")
    )

    def say(*words):
        command = [Path(sys.executable).with_name("driftgate"), *words, "--json"]
        return json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True).stdout)

    assert [each["dependent_targets"] for each in say("scan")["proposals"]] == [["app"]]
    assert say("approve", "1")["proposal"]["state"] == "verified"
    assert [each["target"] for each in say("pending")["proposals"]] == ["app"]
