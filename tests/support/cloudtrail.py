"""CloudTrail's events as EventBridge sends them, in the shapes that AWS documents."""

import uuid

ACCOUNT = "123456789012"
BROWSER = "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/537.36 Chrome/126.0.0.0"
SSO_PATH = "aws-reserved/sso.amazonaws.com/eu-west-1/"
SSO_ROLE = "AWSReservedSSO_Admin_0123456789abcdef"


def assumed(role, session, path="", **context):
    issuer = {
        "type": "Role",
        "principalId": "AROAEXAMPLE",
        "arn": f"arn:aws:iam::{ACCOUNT}:role/{path}{role}",
        "accountId": ACCOUNT,
        "userName": role,
    }
    return {
        "type": "AssumedRole",
        "principalId": f"AROAEXAMPLE:{session}",
        "arn": f"arn:aws:sts::{ACCOUNT}:assumed-role/{role}/{session}",
        "accountId": ACCOUNT,
        "sessionContext": {"sessionIssuer": issuer, **context},
    }


def sso(user="ana@example.com"):
    return assumed(SSO_ROLE, user, SSO_PATH)


def event(call="ec2:AuthorizeSecurityGroupIngress", request=None, response=None, **fields):
    """By default, Ana changes a security group in the console."""
    service, _, action = call.partition(":")
    record = {
        "eventVersion": "1.10",
        "userIdentity": sso(),
        "eventTime": "2030-01-31T09:30:00Z",
        "eventSource": f"{service}.amazonaws.com",
        "eventName": action,
        "awsRegion": "us-east-1",
        "userAgent": BROWSER,
        "requestParameters": {"groupId": "sg-1"} if request is None else request,
        "responseElements": response,
        "eventID": str(uuid.uuid4()),
        "readOnly": False,
        "eventType": "AwsApiCall",
        "recipientAccountId": ACCOUNT,
        "eventCategory": "Management",
        **fields,
    }
    return {
        "version": "0",
        "id": str(uuid.uuid4()),
        "detail-type": "AWS API Call via CloudTrail",
        "source": f"aws.{service}",
        "account": ACCOUNT,
        "time": record["eventTime"],
        "region": record["awsRegion"],
        "resources": [],
        "detail": record,
    }
