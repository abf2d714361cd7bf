"""Which differences the rules flag. The states are written to the providers' documented shapes."""

import json

import pytest

from driftgate_adapters.backends._shared.security.rules import Rules
from driftgate_core.messages.card import card
from tests.support.cluster import WEB
from tests.support.fakes import words
from tests.support.world import team

OURS = {"cidr_blocks": ["10.0.0.0/8"], "protocol": "tcp", "from_port": 443, "to_port": 443}
HTTPS = OURS | {"cidr_blocks": ["0.0.0.0/0"]}
SSH = HTTPS | {"from_port": 22, "to_port": 22}
AZURE = {
    "direction": "Inbound",
    "access": "Allow",
    "protocol": "Tcp",
    "destination_port_range": "22",
}


def policy(**statement):
    return {
        "policy": json.dumps({"Statement": [{"Effect": "Allow", "Resource": "*", **statement}]})
    }


def pod(**spec):
    return {"spec": {"jobTemplate": {"spec": {"template": {"spec": spec}}}}}


def role(*verbs):
    return {"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": list(verbs)}]}


def subjects(*names):
    return {"roleRef": {"name": "admin"}, "subjects": [{"name": each} for each in names]}


@pytest.mark.parametrize(
    ("kind", "safe", "weak", "says"),
    [
        (
            "aws_security_group",
            {"ingress": [HTTPS]},
            {"ingress": [HTTPS, SSH]},
            "world (0.0.0.0/0 tcp 22 22)",
        ),
        (
            "aws_vpc_security_group_ingress_rule",
            {"cidr_ipv4": "10.0.0.0/8"},
            {"cidr_ipv6": "::/0"},
            "world",
        ),
        (
            "google_compute_firewall",
            {},
            {"source_ranges": ["0.0.0.0/0"], "allow": [{"protocol": "all"}]},
            "world",
        ),
        (
            "azurerm_network_security_rule",
            AZURE | {"source_address_prefix": "10.0.0.1"},
            AZURE | {"source_address_prefix": "*"},
            "Tcp 22",
        ),
        ("aws_s3_bucket_acl", {"acl": "private"}, {"acl": "public-read"}, "made public"),
        (
            "aws_s3_bucket_policy",
            policy(Principal="*", Condition={"a": 1}),
            policy(Principal={"AWS": "*"}),
            "anyone",
        ),
        ("aws_s3_bucket_public_access_block", {"id": "a"}, None, "public access"),
        (
            "google_storage_bucket_iam_binding",
            {"members": ["user:a"]},
            {"members": ["user:a", "allUsers"]},
            "anyone",
        ),
        (
            "azurerm_storage_container",
            {"container_access_type": "private"},
            {"container_access_type": "blob"},
            "public",
        ),
        (
            "aws_iam_policy",
            policy(Action="s3:Get*"),
            policy(Action=["s3:Get*", "s3:*"]),
            "IAM (s3:* *)",
        ),
        (
            "google_project_iam_member",
            {"role": "roles/viewer"},
            {"role": "roles/owner"},
            "anything",
        ),
        (
            "azurerm_role_definition",
            {"permissions": [{"actions": ["a/read"]}]},
            {"permissions": [{"actions": ["*"]}]},
            "wildcard",
        ),
        (
            "aws_db_instance",
            {"storage_encrypted": True},
            {"storage_encrypted": False},
            "encryption",
        ),
        (
            "google_storage_bucket",
            {"encryption": [{"default_kms_key_name": "k"}]},
            {"encryption": []},
            "encryption",
        ),
        ("azurerm_storage_account", {"https_traffic_only_enabled": True}, {}, "encryption"),
        ("aws_cloudtrail", {"enable_logging": True}, {"enable_logging": False}, "logging"),
        ("google_compute_subnetwork", {"log_config": [{"a": 1}]}, {"log_config": []}, "logging"),
        ("azurerm_monitor_diagnostic_setting", {"enabled_log": [{"a": 1}]}, None, "logging"),
        (
            "aws_lb",
            {"enable_deletion_protection": True},
            {"enable_deletion_protection": False},
            "deletion",
        ),
        (
            "google_compute_instance",
            {"deletion_protection": True},
            {"deletion_protection": False},
            "deletion",
        ),
        ("azurerm_management_lock", {"id": "a"}, None, "deletion"),
        (
            "CronJob",
            pod(),
            pod(initContainers=[{"name": "a", "securityContext": {"privileged": True}}]),
            "container (a)",
        ),
        (
            "CronJob",
            pod(volumes=[{"emptyDir": {}}]),
            pod(volumes=[{"hostPath": {"path": "/"}}]),
            "mounted (/)",
        ),
        ("Role", role("get"), role("get", "delete"), "RBAC (delete pods)"),
        ("Role", role("get"), role("*"), "RBAC (* pods)"),
        ("CronJob", pod(), pod(securityContext={"runAsUser": 0}), "runs as root"),
        ("CronJob", pod(securityContext={"runAsNonRoot": True}), pod(), "off (runAsNonRoot)"),
        ("Service", {"spec": {"type": "ClusterIP"}}, {"spec": {"type": "NodePort"}}, "exposed"),
        (
            "aws_security_group",
            {"ingress": [OURS | {"cidr_blocks": ["10.1.0.0/16"]}]},
            {"ingress": [OURS]},
            "wider ingress (10.0.0.0/8 tcp 443 443)",
        ),
        (
            "aws_route_table",
            {"route": []},
            {"route": [{"cidr_block": "0.0.0.0/0", "gateway_id": "igw-1"}]},
            "way out of the network (0.0.0.0/0 igw-1)",
        ),
        (
            "aws_s3_bucket_public_access_block",
            {"block_public_acls": True, "block_public_policy": True},
            {"block_public_acls": True, "block_public_policy": False},
            "turned off (block_public_policy)",
        ),
        (
            "aws_iam_policy",
            policy(Action="s3:GetObject"),
            policy(Action="s3:Get*"),
            "allows more (s3:Get* *)",
        ),
        (
            "aws_iam_policy",
            policy(Action="s3:GetObject", Condition={"IpAddress": {"aws:SourceIp": "10.0.0.1"}}),
            policy(Action="s3:GetObject"),
            "condition in a policy removed",
        ),
        (
            "aws_s3_bucket_policy",
            policy(Effect="Deny", Action=["s3:DeleteObject", "s3:PutObject"]),
            policy(Effect="Deny", Action="s3:PutObject"),
            "denies access removed (s3:DeleteObject *)",
        ),
        ("aws_iam_role", {"permissions_boundary": "arn:a"}, {}, "boundary"),
        ("aws_iam_user", {"policy_arns": []}, {"policy_arns": ["arn:a"]}, "attached (arn:a)"),
        ("aws_iam_group_membership", {"users": ["a"]}, {"users": ["a", "b"]}, "member (b)"),
        ("aws_kms_key", {"enable_key_rotation": True}, {}, "off (enable_key_rotation)"),
        (
            "aws_eks_cluster",
            {"enabled_cluster_log_types": ["api", "audit"]},
            {"enabled_cluster_log_types": ["api"]},
            "logging turned off (audit)",
        ),
        ("ClusterRoleBinding", subjects("a"), subjects("a", "b"), "RBAC (admin b)"),
    ],
)
def test_a_rule_flags_one_direction_only(kind, safe, weak, says):
    (flag,) = Rules().weakened(kind, safe, weak, str)
    assert says in flag
    assert Rules().weakened(kind, weak, safe, str) == Rules().weakened(kind, weak, weak, str) == ()


def entry(address, before, after, action="update"):
    change = {"actions": [action], "before": before, "after": after}
    return {
        "address": address,
        "type": address.partition(".")[0],
        "mode": "managed",
        "change": change,
    }


@pytest.fixture
def scan_plan(make_world, tmp_path):
    async def scan(changes, drift=(), top=""):
        plan = {"format_version": "1.2", "resource_changes": changes, "resource_drift": drift}
        (tmp_path / "plan.json").write_text(json.dumps(plan))
        target = (
            '[targets.network]\nkind = "terraform"\nenvironment = "prod"\nplan_json = "plan.json"'
        )
        world = await make_world(team(top=top) + target)
        await world.scan()
        return world

    return scan


async def test_a_port_opened_beside_standalone_rules_is_flagged_with_nothing_to_apply(scan_plan):
    group, live = "aws_security_group.web", {"id": "sg-1", "ingress": [HTTPS, SSH]}
    rule = HTTPS | {"type": "ingress", "security_group_id": "sg-1"}
    world = await scan_plan(
        [
            entry(group, live, live, "no-op"),
            entry("aws_security_group_rule.https", rule, rule, "no-op"),
        ],
        [entry(group, {"id": "sg-1", "ingress": []}, live)],
    )
    (notice,) = world.chat.top()
    assert notice.tone == "danger" and notice.title.startswith("Security drift outside the code")
    assert "ingress open to the world (0.0.0.0/0 tcp 22 22) on aws_security_group.web" in words(
        notice
    )


async def test_a_team_adds_rules_and_turns_shipped_ones_off(scan_plan):
    rules = """
[security]
deletion-protection = false
[security.backups]
says = "backups turned off"
types = "aws_db_*"
where.days = "[1-9]*"
protects = true
"""
    live, declared = (
        {"days": 0, "deletion_protection": False},
        {"days": 7, "deletion_protection": True},
    )
    world = await scan_plan([entry("aws_db_instance.a", live, declared)], top=rules)
    assert [finding.weakens for finding in await world.findings()] == [("backups turned off",)]


async def test_a_card_leads_with_it_and_a_revert_that_brings_it_back_says_so(kube, watch_cluster):
    kube.deploy(WEB)
    world = await watch_cluster()
    container = {"name": "web", "securityContext": {"privileged": True}}
    kube.patch("deployment/web", {"spec": {"template": {"spec": {"containers": [container]}}}})
    await world.scan()
    shown = words(card(await world.proposal(), world.ctx.estate)).splitlines()
    assert shown[0].startswith("#1 Security drift") and "a privileged container (web)" in shown[2]
    await world.approve()
    (change,) = (await world.run("revert 1")).plan.changes
    assert (change.weakens, change.fix_weakens) == ((), ("a privileged container (web)",))
