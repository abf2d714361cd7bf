import json
import logging

import pytest

from tests.support.world import ANA

MARKER = "MARKER-7f3a-9c1e"
VARIABLE = 'variable "password" { sensitive = true }\n'


@pytest.fixture
def assert_hidden(caplog, tmp_path):
    caplog.set_level(logging.INFO)

    async def check(world, *secrets):
        shown = [
            await world.say(ANA, command) for command in ("show 1", "findings", "history", "status")
        ]
        everything = f"{world.chat.messages}{shown}{caplog.text}"
        for secret in secrets or [MARKER]:
            assert secret not in everything and secret.encode() not in world.stored_bytes()
        assert not list((tmp_path / "tmp").iterdir())

    return check


@pytest.mark.both_tools
async def test_a_secret_copied_unmarked_and_echoed_by_a_failing_provisioner(
    root, watch, assert_hidden
):
    root.write(f'password = "{MARKER}"', "terraform.tfvars")
    root.build(VARIABLE + 'resource "terraform_data" "holder" { input = var.password }')
    root.write(
        """
        resource "terraform_data" "copy" {
          for_each = toset([nonsensitive(var.password)])
          input    = { url = "db://${terraform_data.holder.output}" }
          provisioner "local-exec" {
            command = "echo ${self.input.url} | tee /dev/stderr | base64; false"
          }
        }""",
        "copy.tf",
    )
    world = await watch()
    await world.scan()
    proposal = await world.approve()
    assert proposal.state == "failed" and "(sensitive)" in proposal.receipt.output
    await assert_hidden(world, MARKER, "TUFSS0VSLTdmM2Et", "UktFUi03ZjNhLTlj", "QVJLRVItN2YzYS05")


async def test_a_changed_secret_changes_the_digest_and_shows_neither_value(
    root, watch, assert_hidden
):
    root.write(f'password = "{MARKER}-old"', "terraform.tfvars")
    root.build(VARIABLE + 'resource "terraform_data" "holder" { input = var.password }')
    root.edit("old", "new", "terraform.tfvars")
    world = await watch()
    await world.scan()
    assert "input: (sensitive) → (sensitive)" in world.chat.said()
    root.edit("new", "newer", "terraform.tfvars")
    assert (await world.approve()).state == "superseded"
    assert (await world.approve(2)).state == "verified"
    await assert_hidden(world)


async def test_a_script_with_a_secret_filled_in_shows_what_its_template_spells_out(
    root, watch, assert_hidden
):
    root.write(f'password = "{MARKER}"', "terraform.tfvars")
    root.write("#!/bin/sh\nlogin ${word}\nsign ${upper(word)}\n", "boot.tftpl")
    root.write("#!/bin/sh\nall of it is private\n", "private.tftpl")
    root.build(f"""{VARIABLE}
        resource "terraform_data" "boot" {{
          triggers_replace = templatefile("boot.tftpl", {{ word = var.password }})
        }}
        resource "terraform_data" "private" {{
          triggers_replace = sensitive(templatefile("private.tftpl", {{}}))
        }}""")
    root.edit("sign", "rm -rf /srv/data\nseal", "boot.tftpl")
    root.edit("all of it", "all of this", "private.tftpl")
    world = await watch()
    await world.scan()
    shown = str(await world.say(ANA, "show 1"))
    assert "rm -rf /srv/data" in shown and "seal (sensitive)" in shown
    await assert_hidden(world, MARKER, MARKER.upper(), "is private")


async def test_a_secret_made_by_the_apply_itself(root, watch, assert_hidden):
    root.write("""
        resource "random_password" "new" {
          length  = 20
          special = false
        }
        resource "terraform_data" "echo" {
          provisioner "local-exec" {
            command = "echo ${nonsensitive(random_password.new.result)}; false"
          }
        }""")
    world = await watch()
    await world.scan()
    assert (await world.approve()).state == "failed"
    made = next(
        resource for resource in root.state()["resources"] if resource["type"] == "random_password"
    )
    await assert_hidden(world, made["instances"][0]["attributes"]["result"])


@pytest.mark.parametrize("source", ["default", "tfvars", "environment"])
async def test_a_secret_in_the_error_of_a_plan(root, watch, assert_hidden, source):
    default = f'default = "{MARKER}"' if source == "default" else ""
    root.write(f"""
        variable "v" {{
          sensitive = true
          {default}
          validation {{
            condition     = var.v == ""
            error_message = "Bad: ${{nonsensitive(var.v)}}."
          }}
        }}
        resource "terraform_data" "x" {{ input = var.v }}""")
    if source == "tfvars":
        root.write(json.dumps({"v": MARKER}), "a.auto.tfvars.json")
    world = await watch(f'env.TF_VAR_v = "{MARKER}"' if source == "environment" else "")
    assert "Bad: (sensitive)" in (await world.scan()).error
    await assert_hidden(world)


async def test_secrets_that_no_marked_attribute_holds(root, watch, assert_hidden, monkeypatch):
    monkeypatch.setenv("OTHER_TARGETS", f"{MARKER}-other")
    root.write(f"{MARKER}-local", "pw.txt").write(f'given = "{MARKER}-passed"', "terraform.tfvars")
    root.write(VARIABLE + 'output "o" { value = 1 }', "m/main.tf")
    root.write(
        """
        variable "given" {}
        locals { pw = sensitive(file("pw.txt")) }
        module "m" {
          source   = "./m"
          password = var.given
        }
        resource "terraform_data" "plain" {
          input = { db_pass = "MARKER-named", password = 918273645 }
          provisioner "local-exec" { command = "echo ${var.given} ${jsonencode(self.input)}; env" }
        }
        resource "terraform_data" "marked" {
          depends_on = [terraform_data.plain]
          provisioner "local-exec" { command = "echo ${local.pw}; false" }
        }""".replace("MARKER", MARKER)
    )
    world = await watch(others=root.target("sandbox", "staging", 'env_from.X = "OTHER_TARGETS"'))
    await world.scan()
    proposal = await world.approve()
    assert "withheld" in proposal.receipt.error and "OTHER_TARGETS" not in proposal.receipt.output
    await assert_hidden(world, MARKER, "918273645")
