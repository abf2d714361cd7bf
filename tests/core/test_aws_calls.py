"""Which AWS calls could have made a drift."""

import pytest

from driftgate_core.model.plan import Action, Cause, Change, Diff
from driftgate_core.policy.aws_calls import could_make


def changed(address, *paths, live='"1"'):
    diffs = tuple(Diff(path, live, None) for path in paths)
    return Change(address, Action.UPDATE, Cause.OUTSIDE, "", diffs)


def gone(address, *paths):
    diffs = tuple(Diff(path, None, '"1"') for path in paths)
    return Change(address, Action.CREATE, Cause.OUTSIDE, "", diffs)


BUCKET_TAGS = changed("module.versioning.aws_s3_bucket.this[0]", "tags.team")
VERSIONING = changed('module.tags["a.b"].aws_s3_bucket_versioning.this["c.d"]', "status")
RULE_GONE = gone("aws_security_group_rule.web", "from_port")
OPENED = changed("aws_security_group.web", "ingress")
ATTACHED = changed("aws_iam_role.app", "managed_policy_arns")


@pytest.mark.parametrize(
    ("change", "could", "could_not"),
    [
        (BUCKET_TAGS, "PutBucketTagging", "PutBucketVersioning"),
        (BUCKET_TAGS, "TagResource", "DeleteBucketPolicy"),
        (VERSIONING, "PutBucketVersioning", "PutBucketTagging"),
        (changed("aws_s3_bucket.a", "versioning[0].enabled"), "PutBucketVersioning", "TagResource"),
        (gone("aws_s3_bucket_policy.a", "bucket"), "DeleteBucketPolicy", "PutBucketCors"),
        (gone("aws_s3_bucket.a", "tags.team"), "DeleteBucket", "PutBucketTagging"),
        (gone("aws_ec2_tag.a", "key"), "DeleteTags", "RevokeSecurityGroupIngress"),
        (RULE_GONE, "RevokeSecurityGroupIngress", "AuthorizeSecurityGroupIngress"),
        (OPENED, "AuthorizeSecurityGroupIngress", "AuthorizeSecurityGroupEgress"),
        (OPENED, "ModifySecurityGroupRules", "CreateTags"),
        (ATTACHED, "AttachRolePolicy", "TagRole"),
        (changed("aws_iam_role.app", "max_session_duration"), "UpdateRole", "AttachRolePolicy"),
        (gone("aws_iam_role_policy_attachment.a"), "DetachRolePolicy", "AttachRolePolicy"),
        (changed("aws_api_gateway_stage.a", "stage_name"), "UpdateStage", "UntagResource"),
    ],
)
def test_a_call_explains_only_the_part_that_it_writes(change, could, could_not):
    assert could_make(could, change)
    assert not could_make(could_not, change)


@pytest.mark.parametrize(
    "change",
    [
        changed("aws_instance.web", "instance_type", "tags_all.team"),
        changed("aws_instance.web", "ebs_block_device", live='{tags = {team = "a"}}'),
        changed("aws_instance.web"),
        changed("deployment/web", "replicas"),
    ],
)
def test_a_call_is_not_ruled_out_while_it_could_explain_any_part(change):
    assert could_make("CreateTags", change)
