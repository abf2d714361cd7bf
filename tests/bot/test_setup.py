import json
import tomllib
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import jsonschema
import pytest

from driftgate_bot.config.load import load
from driftgate_bot.setup.doctor import doctor
from driftgate_bot.setup.init import init
from driftgate_bot.setup.json_schema import json_schema
from driftgate_core.errors import Refusal
from tests.support.processes import ME, SOCKET_MODE, cli, free_port
from tests.support.programs import program
from tests.support.world import fake_estate

MANIFESTS = Path(__file__).parents[2] / "manifests"
ROOT = 'resource "terraform_data" "a" {}\n'
PLAY = "---\n- name: Everything\n  hosts: all\n  roles: [base]\n"
SERVICE = "apiVersion: v1\nkind: Service\n"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return folder / "driftgate.toml"


def initialised(folder, files):
    """Run init, check that its file loads and fits the schema, and return the targets."""
    path = write(folder, files)
    init(path)
    written = tomllib.loads(path.read_text())
    jsonschema.validate(written, json_schema())
    assert all(target.path.is_dir() for target in load(path).file.targets.values())
    return written["targets"]


# init


@pytest.mark.slow
async def test_what_init_writes_passes_the_doctor_and_scans(tmp_path):
    files = {
        "infra/main.tofu": ROOT,
        "ops/site.yml": "- hosts: all\n  gather_facts: false\n  roles: [base]\n",
        "ops/roles/base/tasks/main.yml": "- file: {path: '{{ playbook_dir }}', state: directory}\n",
        "ops/hosts.ini": "a ansible_connection=local"
        " ansible_python_interpreter='{{ ansible_playbook_python }}'\n",
    }
    path = write(tmp_path, files)
    env = {"PATH": f"{program('tofu').parent}:/usr/bin:/bin", "HOME": str(tmp_path / "tmp")}
    assert (await cli(tmp_path, "init", "--json")).json == {
        "status": "ok",
        "config": str(path),
        "targets": [{"name": "infra", "kind": "terraform"}, {"name": "site", "kind": "ansible"}],
    }
    checked = await cli(tmp_path, "doctor", env=env)
    assert checked.code == 0 and checked.out.endswith("Ready, with 2 warnings.\n")
    assert "✓ target infra: OpenTofu" in checked.out and "✓ target site: ansible" in checked.out
    scanned = await cli(tmp_path, "scan", "--json", env=env)
    assert [target["result"] for target in scanned.json["targets"]] == ["drifted", "clean"]


def test_init_watches_overlays_and_outermost_folders_of_manifests(tmp_path):
    files = {
        "plain/service.yaml": SERVICE,
        "plain/more/service.yaml": SERVICE,
        "base/service.yaml": SERVICE,
        "base/kustomization.yaml": "resources: [service.yaml]",
        "overlays/prod/kustomization.yaml": "resources:\n- ../../base\n",
        "overlays/prod/patches/service.yaml": SERVICE,
    }
    assert initialised(tmp_path, files) == {
        "prod": {"kind": "kubernetes", "environment": "prod", "path": "overlays/prod"},
        "plain": {"kind": "kubernetes", "path": "plain"},
    }


def test_init_never_overwrites_a_file_or_writes_through_a_link(tmp_path):
    path = write(tmp_path, {"driftgate.toml": "mine", "main.tf": ROOT})
    (tmp_path / "link.toml").symlink_to("elsewhere.toml")
    for existing in (path, tmp_path / "link.toml"):
        with pytest.raises(Refusal, match="never overwrites"):
            init(existing)
    assert path.read_text() == "mine" and not (tmp_path / "elsewhere.toml").exists()


def test_init_finds_roots_and_not_modules_or_examples(tmp_path):
    files = {
        "prod/network/main.tf": 'module "vpc" {\n  source = "../../vpc"\n}\n',
        "prod/network/.terraform.lock.hcl": 'provider "registry.opentofu.org/a/b" {}',
        "prod/network/.terraform/modules/x/main.tf": ROOT,
        "staging/network/main.tf.json": "{}",
        "staging/network/.terraform.lock.hcl": 'provider "registry.terraform.io/a/b" {}',
        "envs/test/main.tf": ROOT,
        "envs/test/eu.tfvars": "",
        **dict.fromkeys(["vpc/a.tf", "modules/db/a.tf", "examples/x/a.tf", "test/a.tf"], ROOT),
    }
    targets = initialised(tmp_path, files)
    assert {name: (target["path"], target.get("binary")) for name, target in targets.items()} == {
        "test": ("envs/test", None),
        "prod-network": ("prod/network", "tofu"),
        "staging-network": ("staging/network", "terraform"),
    }
    assert '# var_files = ["envs/test/eu.tfvars"]' in (tmp_path / "driftgate.toml").read_text()


def test_init_makes_a_target_of_each_inventory_and_none_of_a_one_off_job(tmp_path):
    files = {
        "a/site.yml": "- import_playbook: plays/web.yml  # all of it\n",
        "a/plays/web.yml": PLAY,
        "a/plays/reboot.yml": PLAY,
        "a/inventories/eu/hosts": "",
        "a/inventories/us/hosts": "",
        "a/requirements.yml": "- src: base\n",
        "a/collections/ansible_collections/x/y/playbooks/site.yml": PLAY,
        "b/playbooks/deploy.yaml": "  - hosts: all\n    vars: {key: !vault abc}\n",
        "b/inventory/production.yml": "all:\n  hosts:\n",
        "b/inventory/staging.yml": "all:\n  hosts:\n",
        "b/inventory/group_vars/all.yml": "",
        "c/hosts.yml": PLAY,
        "c/broken.yml": "- hosts: [",
    }
    found = {
        name: (target["path"], target["playbook"], target.get("inventory"), target.get("every"))
        for name, target in initialised(tmp_path, files).items()
    }
    assert found == {
        "site-eu": ("a", "site.yml", "inventories/eu", None),
        "site-us": ("a", "site.yml", "inventories/us", None),
        "deploy-production": ("b", "playbooks/deploy.yaml", "inventory/production.yml", None),
        "deploy-staging": ("b", "playbooks/deploy.yaml", "inventory/staging.yml", None),
        "hosts": ("c", "hosts.yml", None, None),
    }
    assert "#   a/plays/reboot.yml" in (tmp_path / "driftgate.toml").read_text()


def test_odd_folders_get_names_that_can_be_typed(tmp_path):
    names = {
        'My "Café" \\ 2': "my-cafe-2",
        "-x": "x",
        "v1.2": "v1-2",
        "v1 2": "v1-2-2",
        "日本": "terraform",
        "~old": "old",
        "y" * 80: "y" * 40,
    }
    targets = initialised(tmp_path, {f"{name}/main.tf": ROOT for name in [*names, "two\nlines"]})
    assert set(targets) == set(names.values())
    assert {Path(target["path"]).name for target in targets.values()} == set(names)


def test_with_nothing_to_watch_the_example_in_the_comment_works(tmp_path):
    files = {"chart/Chart.yaml": "", "chart/templates/service.yaml": SERVICE}
    assert initialised(tmp_path, files) == {}
    path = tmp_path / "driftgate.toml"
    before, intro, example = path.read_text().partition("looks like this:\n")
    assert "chart" not in example
    path.write_text(before + intro + example.replace("# ", ""))
    assert list(load(path).estate.targets) == ["network"]


# doctor

CONFIG = """
{top}
[slack]
api_url = "{url}/api/"

[roles]
approvers = ["{me}", "slack-group:SSRE"]
break_glass = ["{me}"]

[environments.default]
channels = ["slack:CPROD"]

[targets.network]
kind = "terraform"
{target}
"""


@pytest.fixture
def examine(tmp_path, slack, monkeypatch):
    """Returns every check that isn't ok, as (name, result, detail)."""
    monkeypatch.setattr("driftgate_bot.logs.configure", lambda *_: None)

    async def run(top="", target='plan_json = "plan.json"', url=slack.url, **tokens):
        text = CONFIG.format(top=top, url=url, me=ME, target=target)
        secrets = "".join(f"{name}={value}\n" for name, value in (SOCKET_MODE | tokens).items())
        files = {"driftgate.toml": text, "plan.json": "{}", ".env": secrets}
        reply = await doctor(write(tmp_path, files))
        assert not any(token and token in str(reply) for token in (SOCKET_MODE | tokens).values())
        checks = [tuple(check.values()) for check in reply.data["checks"]]
        assert reply.failed == any(result == "failed" for _, result, _ in checks)
        return [check for check in checks if check[1] != "ok"]

    return run


async def test_a_good_set_up_is_ready_and_nothing_is_posted(examine, slack):
    assert await examine() == []
    assert slack.posts == []
    assert {method for method, *_ in slack.calls} == {
        "auth.test",
        "apps.connections.open",
        "conversations.history",
        "usergroups.list",
    }


@pytest.mark.parametrize(
    ("change", "name", "advice"),
    [
        ({"SLACK_BOT_TOKEN": "xoxb-wrong"}, "Slack token", "Check SLACK_BOT_TOKEN"),
        ({"SLACK_BOT_TOKEN": '"xoxb-two\\nlines"'}, "Slack token", "SLACK_BOT_TOKEN"),
        ({"SLACK_APP_TOKEN": "xapp-wrong"}, "Slack socket", "SLACK_APP_TOKEN must be"),
        ({"SLACK_APP_TOKEN": ""}, "Slack tokens", "Set SLACK_APP_TOKEN"),
        ({"SLACK_BOT_TOKEN": "", "SLACK_APP_TOKEN": ""}, "tokens", "until SLACK_BOT_TOKEN is set"),
        ({"top": 'leese = "1s"'}, "configuration", "Did you mean “lease”?"),
        ({"top": 'database = "sqlite:///plan.json/a.db"'}, "database", "Let this account write"),
        ({"top": 'database = "sqlite:///.env"'}, "database", "set database to"),
        ({"target": 'path = "."\nbinary = "nofu"'}, "target network", "isn't on PATH"),
        ({"target": 'path = "gone"'}, "target network", "relative to the configuration"),
    ],
)
async def test_a_failure_says_what_to_do(examine, change, name, advice):
    ((found, result, detail),) = await examine(**change)
    assert (found, result) == (name, "failed") and advice in detail


@pytest.mark.parametrize(
    ("method", "error", "name", "advice"),
    [
        ("auth.test", "not_allowed_token_type", "Slack token", "the xoxb- token"),
        ("auth.test", "service_unavailable", "Slack token", "try again"),
        ("conversations.history", "not_in_channel", "slack:CPROD", "Invite the bot"),
        ("conversations.history", "access_denied", "slack:CPROD", "Check the ID"),
        ("usergroups.list", "service_unavailable", "Slack groups", "try again"),
    ],
)
async def test_a_refusal_from_slack_says_what_to_do(examine, slack, method, error, name, advice):
    slack.faults[method].append(error)
    ((found, result, detail),) = await examine()
    assert (found, result) == (name, "failed") and error in detail and advice in detail


async def test_a_slack_that_is_down_names_its_mend(examine):
    ((_, result, detail),) = await examine(url=f"http://127.0.0.1:{free_port()}")
    assert result == "failed" and "Check the network" in detail


@pytest.mark.parametrize(
    ("scope", "expected"),
    [("chat:write", "failed"), ("usergroups:read", "failed"), ("channels:history", "warning")],
)
async def test_a_missing_scope_fails_only_if_it_is_needed(examine, slack, scope, expected):
    slack.scopes.remove(scope)
    (_, result, detail), *unchecked = await examine()
    assert result == expected and scope in detail and "install the app again" in detail
    assert all(check[1] == "warning" for check in unchecked)


async def test_each_mistake_in_the_configuration_counts_once(examine):
    found = await examine(top='leese = "1s"\ndrain = 5')
    assert sorted(detail.partition(":")[0] for *_, detail in found) == ["drain", "leese"]


async def test_a_quorum_that_nobody_could_meet_fails(tmp_path):
    text = f'[roles]\napprovers = ["{ME}"]\n[environments.prod]\napprovals = 2\n[targets]'
    write(tmp_path, {"driftgate.toml": text})
    ran = await cli(tmp_path, "doctor")
    assert ran.code == 1 and "✗ environment prod: It needs 2 approvals" in ran.out
    assert "! targets: Nothing is watched" in ran.out


async def test_with_no_configuration_the_doctor_points_to_init(tmp_path):
    ran = await cli(tmp_path, "doctor", "--json")
    (check,) = ran.json["checks"]
    assert (ran.code, check["name"], check["result"]) == (1, "configuration", "failed")
    assert "driftgate init" in check["detail"]


# manifest


@pytest.mark.parametrize(
    ("what", "file"),
    [("slack", "slack.json"), ("discord", "discord.json"), ("schema", "driftgate.schema.json")],
)
async def test_the_published_manifests_are_what_the_command_prints(tmp_path, what, file):
    printed = (await cli(tmp_path, "manifest", what)).out
    assert printed == (MANIFESTS / file).read_text(), "run `make manifests`"


async def test_discords_invite_asks_for_the_least(tmp_path):
    ran = await cli(tmp_path, "manifest", "discord", "--application", "42", "--json")
    assert parse_qs(urlsplit(ran.json["manifest"]["invite"]).query) == {
        "client_id": ["42"],
        "scope": ["bot applications.commands"],
        "permissions": ["309237763072"],
    }


ANSIBLE = """
[bound]
recoverable = "one"

[targets.web]
kind = "ansible"
playbook = "site.yml"
inventory = "hosts.ini"
tags = ["a", "b"]
extra_vars = { port = 80 }
every = "30m"
"""
GOOD = fake_estate(top='lease = "10s"', prod='ping = "slack-group:SSRE"') + ANSIBLE


@pytest.fixture
def editor():
    schema = json.loads((MANIFESTS / "driftgate.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def test_the_schema_accepts_what_driftgate_does(tmp_path, editor):
    assert "web" in load(write(tmp_path, {"driftgate.toml": GOOD})).estate.targets
    assert list(editor.iter_errors(tomllib.loads(GOOD))) == []


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("lease =", "leese ="),
        ("approvers =", "aprovers ="),
        ("channels =", "chanels ="),
        ("inventory =", "workspace ="),
        ('"ansible"', '"ansibel"'),
        ('"one"', '"once"'),
        ("recoverable =", "recoverible ="),
        ('"30m"', "30"),
    ],
)
def test_the_schema_rejects_a_typo_as_driftgate_does(tmp_path, editor, right, wrong):
    text = GOOD.replace(right, wrong)
    assert not editor.is_valid(tomllib.loads(text))
    with pytest.raises(Refusal):
        load(write(tmp_path, {"driftgate.toml": text}))


async def test_a_manifest_is_not_made_for_half_an_address(tmp_path):
    ran = await cli(tmp_path, "manifest", "slack", "--url", "bot.example.com")
    assert ran.code == 2 and "whole address" in ran.err
