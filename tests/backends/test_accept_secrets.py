"""A secret that was changed by hand reaches no patch and no receipt, though nothing marks it."""

import pytest

from driftgate_adapters.backends.terraform.values import takes_a_secrets_place
from driftgate_core.redaction import Redactor
from tests.support.units import Layout
from tests.support.world import OLGA, fixed, team

FILES = """
variable "value" {}
variable "motd" {}
variable "folder" {}
resource "local_file" "login" {
  filename = "${var.folder}/login"
  content  = var.value
}
resource "local_file" "motd" {
  filename = "${var.folder}/motd"
  content  = var.motd
}
output "motd" { value = var.motd }
"""


@pytest.mark.parametrize(
    ("value", "declared", "expected"),
    [
        ("c=other", "c=known-SECRET", True),
        ([{"c": "other"}], [{"c": "known-SECRET"}], True),
        ("a=2 c=known-SECRET", "a=1 c=known-SECRET", False),
        ({"a": 2}, {"a": 1, "c": "known-SECRET"}, False),
        ("", "known-SECRET", False),
    ],
)
def test_only_what_replaces_a_secret_counts_as_one(value, declared, expected):
    (redactor := Redactor()).learn("known-SECRET")
    assert takes_a_secrets_place(value, declared, redactor) is expected


@pytest.mark.slow
async def test_a_changed_secret_is_neither_accepted_nor_kept(tmp_path, make_world):
    layout = Layout(tmp_path / "infra")
    layout.write("modules/files/main.tf", FILES)
    shared = 'inputs = {\nvalue = "app known-SECRET"\ndb_password = "known-SECRET"\n}\n'
    layout.write("live/login.hcl", shared)
    include = 'include "login" { path = find_in_parent_folders("login.hcl") }'
    layout.unit("app", f'{include}\ninputs = {{\nmotd = "old"\nfolder = "{tmp_path}"\n}}', "files")
    layout.apply("app")
    (tmp_path / "login").write_text("app changed-SECRET")
    (tmp_path / "motd").write_text("new")
    world = await make_world(team() + layout.target("live/app"))
    await world.scan()

    patch = (await world.ok(OLGA, "accept network")).data["patch"]
    assert "changed-SECRET" not in patch["diff"]
    assert "differs where the code has a secret" in patch["left"]["local_file.login"]
    assert "It changes output.motd" in patch["proof"]
    await fixed(world)
    assert b"changed-SECRET" not in world.stored_bytes()
