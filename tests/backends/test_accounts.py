"""The account that credentials lead to is in the digest, and the credentials themselves aren't."""

import json

import pytest

from driftgate_adapters.backends._shared.inputs.accounts import Accounts
from driftgate_adapters.backends._shared.inputs.content import CLOUDS
from tests.support.aws import PROVIDER
from tests.support.roots import Root
from tests.support.world import team

# Two keys of the account 111111111111, and one of 222222222222.
KEYS = ["AKIARTXV5AHDRJ2JIMMD", "ASIARTXV5AHDQLABSKKJ", "AKIATHPL2AOHOIVGYG3E"]
ROLE = "arn:aws:iam::{}:role/{}"


def kubeconfig(server, token):
    return json.dumps(
        {
            "kind": "Config",
            "current-context": "main",
            "contexts": [{"name": "main", "context": {"cluster": "one", "user": "me"}}],
            "clusters": [{"name": "one", "cluster": {"server": server}}],
            "users": [{"name": "me", "user": {"token": token}}],
        },
        indent=2,
    )


def subscriptions(default, user):
    return "\ufeff" + json.dumps(
        {"subscriptions": [{"id": default, "isDefault": True, "user": user}]}
    )


# A variable or a file; then its value at first, once renewed, and for another account.
CASES = {
    "AWS_ACCESS_KEY_ID": KEYS,
    "AWS_ROLE_ARN": [
        ROLE.format(*parts) for parts in (("1" * 12, "a"), ("1" * 12, "b"), ("2" * 12, "a"))
    ],
    ".aws/credentials": [f"[default]\naws_access_key_id = {key}" for key in KEYS],
    ".aws/config": [
        f"[profile named]\nsso_account_id = {account}"
        for account in ("1", "1\nsso_role_name=b", "2")
    ],
    "process/.aws/config": [
        f"""[default]\ncredential_process = echo '{{"AccessKeyId": "{key}"}}'""" for key in KEYS
    ],
    "GOOGLE_CREDENTIALS": [
        json.dumps({"project_id": project, "private_key": key})
        for project, key in ("a1", "a2", "b1")
    ],
    ".config/gcloud/configurations/config_default": [
        f"[core]\nproject = {project}\naccount = {who}" for project, who in ("a1", "a2", "b1")
    ],
    "ARM_SUBSCRIPTION_ID": ["a", "a", "b"],
    ".azure/azureProfile.json": [subscriptions(*parts) for parts in ("a1", "a2", "b1")],
    ".kube/config": [kubeconfig(*parts) for parts in ("a1", "a2", "b1")],
    "named": [kubeconfig(*parts) for parts in ("a1", "a2", "b1")],
}


@pytest.mark.parametrize("name", CASES)
async def test_only_another_account_is_a_difference(tmp_path, name):
    found = []
    for value in CASES[name]:
        env = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}
        if name.isupper():
            env[name] = value
        else:
            (path := tmp_path / name.removeprefix("process/")).parent.mkdir(
                parents=True, exist_ok=True
            )
            path.write_text(value)
        found.append(await Accounts(env, tmp_path, ["named"]).of(CLOUDS))
    first, renewed, other = found
    assert first == renewed != other


async def test_malformed_files_give_no_account(tmp_path):
    for name in (name for name in CASES if name.startswith(".")):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(b"- [\xff")
    assert await Accounts({"HOME": str(tmp_path)}, tmp_path).of(CLOUDS) == {}


RUNBOOK = """
[targets.api]
kind = "service"
environment = "prod"
env.KUBECONFIG = "cluster.json"

[runbooks.mend]
description = "Mend it"
targets = "api"
reversibility = "recoverable"
impact = "one"
steps = [{ run = ["true"] }]
verify = [{ run = ["true"] }]
"""


async def test_a_runbook_runs_only_on_the_cluster_that_was_reviewed(make_world, tmp_path):
    (file := tmp_path / "cluster.json").write_text(kubeconfig("staging", "old"))
    world = await make_world(team() + RUNBOOK)
    await world.run("run mend api")
    file.write_text(kubeconfig("prod", "old"))
    ended = await world.approve()
    assert ended.state == "superseded" and ": the Kubernetes cluster." in ended.note
    file.write_text(kubeconfig("prod", "renewed"))
    assert (await world.approve(2)).state == "verified"


@pytest.mark.aws
@pytest.mark.timeout(900)
async def test_a_root_is_applied_only_in_the_account_that_was_reviewed(
    aws, make_world, tmp_path, monkeypatch
):
    def assume(account):
        asked = f"RoleArn='{ROLE.format(account, 'ops')}', RoleSessionName='test'"
        key = aws.ask(f"boto3.client('sts').assume_role({asked})['Credentials']['AccessKeyId']")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", key)

    root = Root(tmp_path / "root")
    root.write(PROVIDER + 'resource "aws_cloudwatch_log_group" "app" { name = "app" }')
    world = await make_world(team() + root.target())
    assume("2" * 12)
    await world.scan()
    # This key doesn't say whose it is, so the provider is asked. moto takes it for 123456789012's.
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    ended = await world.approve()
    assert ended.state == "superseded" and ": the AWS account or region." in ended.note
    assume("123456789012")
    assert (await world.approve(2)).state == "verified"
