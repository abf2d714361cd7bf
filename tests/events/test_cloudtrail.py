"""Reading one of CloudTrail's events."""

import json
from datetime import UTC, datetime

import pytest

from driftgate_adapters.events.cloudtrail.names import MOST_NAMES
from driftgate_adapters.events.cloudtrail.record import Malformed, Skipped, read_event
from tests.support.cloudtrail import ACCOUNT, BROWSER, SSO_PATH, SSO_ROLE, assumed, event, sso

ANA = "ana@example.com"
CLI = "aws-cli/2.15.37 Python/3.11.8 Linux/6.1 exec-env/CloudShell command/ec2.create-tags"
TERRAFORM = "APN/1.0 HashiCorp/1.0 Terraform/1.9.5 (+https://www.terraform.io) aws-sdk-go-v2/1.30"
SCALING = "autoscaling.amazonaws.com"


def read(*args, **fields):
    return read_event(json.dumps(event(*args, **fields)))


def test_a_console_edit_is_read_whole():
    found = read(eventID="e-1", eventTime="2030-01-31T10:30:00+01:00")
    assert (found.account, found.region, found.service) == (ACCOUNT, "us-east-1", "ec2")
    edit = found.edit
    assert (edit.id, edit.actor, edit.via) == ("e-1", sso()["arn"], "console")
    assert (edit.at, edit.at.tzinfo) == (datetime(2030, 1, 31, 9, 30, tzinfo=UTC), UTC)
    assert edit.action == "AuthorizeSecurityGroupIngress"


def test_an_event_in_an_sns_message_is_the_same_event():
    raw = json.dumps(event())
    assert read_event(json.dumps({"Type": "Notification", "Message": raw})) == read_event(raw)


@pytest.mark.parametrize(
    ("identity", "name", "role"),
    [
        (sso(), ANA, "SSO role Admin"),
        (
            assumed("AWSReservedSSO_On_Call_0123456789abcdef", ANA, SSO_PATH[:-10]),
            ANA,
            "SSO role On_Call",
        ),
        ({"type": "IAMUser", "userName": ANA, "accountId": ACCOUNT}, ANA, "IAM user"),
        ({"type": "SAMLUser", "userName": ANA}, ANA, "SAML user"),
    ],
)
def test_an_address_that_is_vouched_for_is_kept(identity, name, role):
    edit = read(userIdentity=identity).edit
    assert (edit.name, edit.role, edit.email) == (name, role, ANA)


CLAIM = f"unverified session name “{ANA}”"
BEHALF = {"onBehalfOf": {"userId": "u-1"}}
UNPROVEN = [
    (sso("ana"), "ana", "SSO role Admin"),
    (assumed("Deploy", ANA), "role Deploy", CLAIM),
    (assumed(SSO_ROLE, ANA), f"role {SSO_ROLE}", CLAIM),
    (assumed(SSO_ROLE, ANA, f"mine/{SSO_PATH}"), f"role {SSO_ROLE}", CLAIM),
    (
        assumed("Deploy", "ci", sourceIdentity=ANA),
        "role Deploy",
        f"unverified session name “ci” and source identity “{ANA}”",
    ),
    (assumed("Web", "i-1", ec2RoleDelivery="2.0"), "instance i-1", "role Web"),
    (assumed("App", ANA) | BEHALF, "the Identity Center user u-1", "role App"),
    (
        assumed("Scaling", "x", f"aws-service-role/{SCALING}/") | {"invokedBy": SCALING},
        SCALING,
        "service-linked role Scaling",
    ),
    ({"type": "IAMUser", "arn": f"arn:aws:iam::{ACCOUNT}:user/ops/bob"}, "bob", "IAM user"),
    ({"type": "IAMUser", "userName": ANA, "accountId": "9"}, ANA, "IAM user in account 9"),
    ({"type": "Root", "userName": "alias"}, "the root user", ""),
    (
        {"type": "Root", "sessionContext": {"assumedRoot": "true"}},
        "the root user",
        "assumed by the organization's administrator",
    ),
    (
        {
            "type": "FederatedUser",
            "arn": f"arn:aws:sts::{ACCOUNT}:federated-user/{ANA}",
            "sessionContext": {"sessionIssuer": {"type": "IAMUser", "userName": "broker"}},
        },
        "a federated user of broker",
        CLAIM,
    ),
    ({"type": "Role", "userName": "Reports"}, "role Reports", ""),
    ({"type": "IdentityCenterUser", **BEHALF}, "the Identity Center user u-1", ""),
    (
        {"type": "WebIdentityUser", "userName": ANA, "identityProvider": "id.example.com"},
        f"web identity {ANA}",
        "from id.example.com",
    ),
    ({"type": "AWSAccount", "accountId": "9"}, "the AWS account 9", ""),
    ({"type": "AWSService", "invokedBy": SCALING}, SCALING, "AWS service"),
    ({"invokedBy": SCALING}, SCALING, "AWS service"),
    ({"type": "Directory", "userName": ANA}, "a directory user", f"unverified name “{ANA}”"),
    ({"type": "Unknown", "userName": "HIDDEN_DUE_TO_SECURITY_REASONS"}, "an unknown identity", ""),
    (None, "an unknown identity", ""),
]


@pytest.mark.parametrize(("identity", "name", "role"), UNPROVEN)
def test_no_other_identity_proves_a_person(identity, name, role):
    edit = read(userIdentity=identity).edit
    assert (edit.name, edit.role, edit.email) == (name, role, "") and edit.actor


@pytest.mark.parametrize(
    ("agent", "from_console", "invoked_by", "way"),
    [
        (BROWSER, None, None, ("console", "")),
        ("console.ec2.amazonaws.com", None, None, ("console", "")),
        ("[S3Console/0.4, aws-internal/3 aws-sdk-java/1.12]", None, None, ("console", "")),
        ("AWS Internal", "true", "AWS Internal", ("console", "")),
        ("AWS Internal", None, None, ("unknown", "")),
        (None, None, None, ("unknown", "")),
        (CLI, "true", None, ("cli", "aws")),
        (f"[{CLI}]", None, None, ("cli", "aws")),
        (f"{TERRAFORM} exec-env/CloudShell", "true", None, ("tool", "Terraform")),
        (f"{TERRAFORM} not-driftgate", None, None, ("tool", "Terraform")),
        ("Boto3/1.34.0 Python/3.12", None, None, ("tool", "Boto3")),
        ("aws-sdk-go-v2/1.30 os/linux", None, None, ("tool", "aws-sdk-go-v2")),
        (SCALING, "true", SCALING, ("tool", SCALING)),
    ],
)
def test_the_way_in(agent, from_console, invoked_by, way):
    identity = sso() | {"invokedBy": invoked_by}
    found = read(userAgent=agent, sessionCredentialFromConsole=from_console, userIdentity=identity)
    assert (found.edit.via, found.edit.tool) == way


@pytest.mark.parametrize(
    ("document", "why"),
    [
        (event(readOnly=True), Skipped.READ),
        (event("ec2:DescribeVpcs", readOnly=None), Skipped.READ),
        (event("s3:PutObject", eventCategory="Data"), Skipped.DATA),
        (event(errorCode="Client.UnauthorizedOperation"), Skipped.FAILED),
        (event(request={"groupId": "sg-1", "dryRun": True}), Skipped.DRY_RUN),
        (event(userAgent=f"[{TERRAFORM} driftgate]"), Skipped.OWN),
        (event(userAgent=f"{CLI} app/driftgate m/E"), Skipped.OWN),
        (event() | {"detail-type": "AWS Console Sign In via CloudTrail"}, Skipped.OTHER),
    ],
)
def test_what_changes_nothing_is_skipped(document, why):
    assert read_event(json.dumps(document)) is why


def items(*values):
    return {"items": list(values)}


KEY = f"arn:aws:kms:us-east-1:{ACCOUNT}:key/k-1"
PARAMETER = f"arn:aws:ssm:us-east-1:{ACCOUNT}:parameter/app/db"
RULE = {"SecurityGroupRuleId": "sgr-1", "SecurityGroupRule": {"ReferencedGroupId": "sg-2"}}
RECORD = {"resourceRecordSet": {"name": "WWW.example.com.", "type": "A"}}
CALLS = [
    (
        "ec2:AuthorizeSecurityGroupIngress",
        {"groupId": "sg-1", "ipPermissions": items({"groups": items({"groupId": "sg-2"})})},
        {
            "requestId": "r-1",
            "securityGroupRuleSet": items(
                {
                    "groupOwnerId": ACCOUNT,
                    "securityGroupRuleId": "sgr-1",
                    "referencedGroupInfo": {"groupId": "sg-2"},
                }
            ),
        },
        "sg-1 sgr-1",
    ),
    (
        "ec2:ModifySecurityGroupRules",
        {"ModifySecurityGroupRulesRequest": {"GroupId": "sg-1", "SecurityGroupRule": RULE}},
        None,
        "sg-1 sgr-1",
    ),
    (
        "ec2:CreateTags",
        {
            "resourcesSet": items({"resourceId": "vpc-1"}, {"resourceId": "i-1"}),
            "tagSet": items({"key": "peer", "value": "vpc-2"}),
        },
        None,
        "vpc-1 i-1",
    ),
    ("ec2:CreateSecurityGroup", {"vpcId": "vpc-1"}, {"groupId": "sg-1"}, "sg-1"),
    ("ec2:CreateRoute", {"routeTableId": "rtb-1", "gatewayId": "igw-1"}, None, "rtb-1"),
    ("ec2:StopInstances", {"instancesSet": items({"instanceId": "i-1"})}, None, "i-1"),
    (
        "ec2:RunInstances",
        {"instancesSet": items({"imageId": "ami-1", "keyName": "ops"}), "subnetId": "subnet-1"},
        {"instancesSet": items({"instanceId": "i-1", "vpcId": "vpc-1"})},
        "i-1",
    ),
    (
        "ec2:ModifyInstanceAttribute",
        {"instanceId": "i-1", "groupSet": items({"groupId": "sg-1"})},
        None,
        "i-1",
    ),
    (
        "ec2:DeleteFlowLogs",
        {"DeleteFlowLogsRequest": {"FlowLogId": {"tag": 1, "content": "fl-1"}}},
        None,
        "fl-1",
    ),
    ("ssm:PutParameter", {"name": "/app/db", "value": "hunter2", "keyId": KEY}, None, "/app/db"),
    (
        "rds:ModifyDBInstance",
        {"dBInstanceIdentifier": "db", "masterUserPassword": "x", "dBParameterGroupName": "pg"},
        {"dBInstanceArn": "arn:db", "dBName": "shop", "kmsKeyId": KEY},
        "db arn:db",
    ),
    ("lambda:TagResource20170331v2", {"resource": "arn:f", "tags": {"Name": "x"}}, None, "arn:f"),
    (
        "lambda:UpdateFunctionConfiguration20150331v2",
        {"functionName": "f", "role": "r", "environment": {"variables": {"FunctionName": "x"}}},
        None,
        "f",
    ),
    ("iam:AttachRolePolicy", {"roleName": "web", "policyArn": "arn:p"}, None, "web"),
    ("iam:PutRolePolicy", {"roleName": "web", "policyName": "logs"}, None, "web web:logs"),
    ("iam:UpdateAssumeRolePolicy", {"roleName": "web", "policyDocument": "{}"}, None, "web"),
    ("logs:PutRetentionPolicy", {"logGroupName": "/app", "retentionInDays": 1}, None, "/app"),
    ("logs:CreateLogStream", {"logGroupName": "/app", "logStreamName": "a"}, None, "a"),
    ("s3:PutBucketPolicy", {"bucketName": "b", "bucketPolicy": {"Id": "other"}}, None, "b"),
    ("sns:SetTopicAttributes", {"topicArn": "arn:t", "attributeName": "Policy"}, None, "arn:t"),
    ("sqs:SetQueueAttributes", {"queueUrl": "https://q", "attributes": {}}, None, "https://q"),
    ("tagging:TagResources", {"resourceARNList": [PARAMETER]}, None, PARAMETER),
    ("ecs:UpdateService", {"cluster": "main", "service": "web"}, None, "web"),
    ("secretsmanager:PutSecretValue", {"secretId": "db", "secretString": "x"}, None, "db"),
    (
        "route53:ChangeResourceRecordSets",
        {"hostedZoneId": "/hostedzone/Z1", "changeBatch": {"changes": [RECORD]}},
        None,
        "Z1 Z1_www.example.com_A",
    ),
]


@pytest.mark.parametrize(("call", "asked", "answer", "names"), CALLS, ids=[it[0] for it in CALLS])
def test_only_what_a_call_writes_to_is_named(call, asked, answer, names):
    assert read(call, asked, answer).names == tuple(names.split())


def test_of_the_listed_resources_only_the_written_one_is_named():
    listed = [{"ARN": arn} for arn in (KEY, PARAMETER, f"{PARAMETER}2")]
    found = read("ssm:PutParameter", {"name": "/app/db"}, resources=listed)
    assert found.names == ("/app/db", PARAMETER)
    assert read("ssm:PutParameter", {}, resources=listed[:2]).names == (PARAMETER,)


def test_sizes_are_bounded_and_text_is_made_printable():
    ids = ["x" * 5000, "a\0b", *(f"i-{number}" for number in range(MOST_NAMES + 1))]
    identity = {"type": "IAMUser", "userName": "\x1b[2J\n\ud800" + "x" * 5000}
    found = read("ec2:StopInstances", {"instanceIds": ids}, userIdentity=identity)
    assert found.names == tuple(ids[2:-1])
    assert found.edit.name.isprintable() and len(found.edit.name) == 300


@pytest.mark.parametrize(
    ("raw", "said"),
    [
        (b"\xff\xfe\xfd", "isn't JSON"),
        ("[]", "one event at a time"),
        ("[" * 5000 + "]" * 5000, "nested too deeply"),
        (json.dumps(event()["detail"]), "whole event"),
        (json.dumps(event(eventName=None)), "eventName"),
        (json.dumps(event(eventTime="yesterday")), "eventTime"),
        (json.dumps(event(eventTime="0001-01-01T00:00:00+01:00")), "eventTime"),
    ],
    ids=range(7),
)
def test_what_is_no_event_is_refused_with_the_reason(raw, said):
    with pytest.raises(Malformed, match=said):
        read_event(raw)
