"""Who made a call, from a record's `userIdentity`."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from driftgate_adapters.events.cloudtrail.fields import Fields, flag, table, text

# Only Identity Center can make a role under this path or assume it, and it names each session
# after the user who signed in. The role's name alone shows neither.
_SSO_ROLE = re.compile(
    r"arn:[\w-]+:iam::\d+:role/aws-reserved/sso\.amazonaws\.com/(?:[\w-]+/)?"
    r"AWSReservedSSO_(?P<permission_set>[^/]+)_[0-9A-Za-z]+"
)
_ADDRESS = re.compile(r"[\w+=,.'-]+@[\w-]+(\.[\w-]+)+", re.ASCII)
_UNKNOWN = "an unknown identity"


@dataclass(frozen=True)
class Caller:
    """The fields of an `Edit` that say who made it."""

    name: str
    role: str = ""
    email: str = ""
    actor: str = ""


def _vouched(name: str, role: str) -> Caller:
    """Return a caller whose name an administrator or an identity provider gave it."""
    return Caller(name, role, name if _ADDRESS.fullmatch(name) else "")


def _last_part(identity: Fields) -> str:
    return text(identity, "arn").rpartition("/")[2]


def _issuer(identity: Fields) -> Fields:
    return table(table(identity, "sessionContext"), "sessionIssuer")


def _claimed(identity: Fields, session: str) -> str:
    """Describe the names that whoever opened a session was free to choose."""
    source = text(table(identity, "sessionContext"), "sourceIdentity")
    names = {"session name": session, "source identity": source}
    claims = [f"{kind} “{name}”" for kind, name in names.items() if name]
    return f"unverified {' and '.join(claims)}" if claims else ""


def _root(identity: Fields) -> Caller:
    if flag(table(identity, "sessionContext"), "assumedRoot"):
        return Caller("the root user", "assumed by the organization's administrator")
    return Caller("the root user")


def _iam_user(identity: Fields) -> Caller:
    name = text(identity, "userName") or _last_part(identity)
    return _vouched(name, "IAM user") if name else Caller("an IAM user")


def _assumed_role(identity: Fields) -> Caller:
    issuer = _issuer(identity)
    role, _, session = text(identity, "arn").partition(":assumed-role/")[2].partition("/")
    role = role or text(issuer, "userName")
    session = session or text(identity, "principalId").partition(":")[2]
    if session and (sso := _SSO_ROLE.fullmatch(text(issuer, "arn"))):
        return _vouched(session, f"SSO role {sso['permission_set']}")
    name = f"role {role}" if role else "a role"
    if ":role/aws-service-role/" in text(issuer, "arn"):
        return Caller(text(identity, "invokedBy") or "an AWS service", f"service-linked {name}")
    if session and text(table(identity, "sessionContext"), "ec2RoleDelivery"):
        return Caller(f"instance {session}", name)
    if user := text(table(identity, "onBehalfOf"), "userId"):
        return Caller(f"the Identity Center user {user}", name)
    return Caller(name, _claimed(identity, session))


def _role(identity: Fields) -> Caller:
    name = text(identity, "userName") or text(_issuer(identity), "userName") or _last_part(identity)
    return Caller(f"role {name}" if name else "a role", _claimed(identity, ""))


def _federated_user(identity: Fields) -> Caller:
    """The issuer chose the name and may have handed the credentials to anyone."""
    issuer = _issuer(identity)
    owner = "the root user" if text(issuer, "type") == "Root" else text(issuer, "userName")
    name = f"a federated user of {owner}" if owner else "a federated user"
    return Caller(name, _claimed(identity, _last_part(identity)))


def _identity_center_user(identity: Fields) -> Caller:
    user = text(table(identity, "onBehalfOf"), "userId")
    return Caller(
        f"the Identity Center user {user}" if user else "an Identity Center user", actor=user
    )


def _saml_user(identity: Fields) -> Caller:
    name = text(identity, "userName")
    return _vouched(name, "SAML user") if name else Caller("a SAML user")


def _web_identity_user(identity: Fields) -> Caller:
    """Some providers let people register under any name, so an address proves nothing here."""
    provider = text(identity, "identityProvider")
    user = text(identity, "userName")
    return Caller(
        f"web identity {user}" if user else "a web identity", f"from {provider}" if provider else ""
    )


def _account(identity: Fields) -> Caller:
    account = text(identity, "accountId")
    return Caller(f"the AWS account {account}" if account else "another AWS account", actor=account)


def _service(identity: Fields) -> Caller:
    service = text(identity, "invokedBy")
    return Caller(service, "AWS service", actor=service) if service else Caller("an AWS service")


def _unidentified(name: str, identity: Fields) -> Caller:
    """Here `userName` may be the account's alias or address, and not the caller's."""
    given = text(identity, "userName")
    return Caller(name, f"unverified name “{given}”" if given else "")


def _other(identity: Fields) -> Caller:
    # A service's own calls may come with no type.
    if text(identity, "invokedBy") and not text(identity, "type"):
        return _service(identity)
    return _unidentified(_UNKNOWN, identity)


_TYPES: dict[str, Callable[[Fields], Caller]] = {
    "Root": _root,
    "IAMUser": _iam_user,
    "AssumedRole": _assumed_role,
    "Role": _role,
    "FederatedUser": _federated_user,
    "IdentityCenterUser": _identity_center_user,
    "SAMLUser": _saml_user,
    "WebIdentityUser": _web_identity_user,
    "AWSAccount": _account,
    "AWSService": _service,
    "Directory": lambda identity: _unidentified("a directory user", identity),
}


def caller_of(identity: Fields, account: str) -> Caller:
    """Read who called. `account` is the one that the record was delivered to."""
    caller = _TYPES.get(text(identity, "type"), _other)(identity)
    actor = text(identity, "arn") or caller.actor or text(identity, "principalId") or "unknown"
    home = text(identity, "accountId")
    if caller.email and home and account and home != account:
        # Anyone can open an account, and give a user there any name.
        return Caller(caller.name, f"{caller.role} in account {home}", actor=actor)
    return replace(caller, actor=actor)
