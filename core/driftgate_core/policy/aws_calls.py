"""The AWS calls that write only one part of a resource, and so explain no drift in another.

An event names a bucket, a group or a role, and so all the resources that are parts of it. A call
that isn't listed here may have written any of them.
"""

import re
from dataclasses import dataclass

from driftgate_core.model.plan import Action, Change

_BUCKET_SETTINGS = {
    "Acl": "acl|grant|access_control",
    "Cors": "cors",
    "Encryption": "encryption",
    "Lifecycle": "lifecycle",
    "Logging": "logging",
    "Notification": "notification",
    "OwnershipControls": "ownership|acl|grant|access_control",
    "Policy": "policy",
    "PublicAccessBlock": "public_access_block",
    "Replication": "replication",
    "Versioning": "versioning",
    "Website": "website",
}


@dataclass(frozen=True)
class _Calls:
    """Both patterns are regular expressions."""

    names: str
    # What the resource types and attributes that they write are called.
    parts: str
    can_remove: bool = True


_LIMITED = (
    _Calls(
        r"(Tag|Untag)[A-Z]\w*|(Create|CreateOrUpdate|Delete)Tags|(Add|Change|Remove)Tags\w*"
        r"|(Put|Delete)BucketTagging",
        "tags?",
    ),
    *(_Calls(f"(Put|Delete)Bucket{name}", parts) for name, parts in _BUCKET_SETTINGS.items()),
    _Calls("AuthorizeSecurityGroupIngress", "ingress|security_group_rules?", can_remove=False),
    _Calls("AuthorizeSecurityGroupEgress", "egress|security_group_rules?", can_remove=False),
    _Calls("RevokeSecurityGroupIngress", "ingress|security_group_rules?"),
    _Calls("RevokeSecurityGroupEgress", "egress|security_group_rules?"),
    _Calls("Attach(Role|User|Group)Policy", "policy|policies", can_remove=False),
    _Calls("(Detach|Put|Delete)(Role|User|Group)Policy", "policy|policies"),
)
_TYPE = re.compile(r"\b(aws(?:cc)?_\w+)\.[\w-]+(?:\[.*\])?$")


def _names_in(change: Change) -> list[str]:
    """Return the paths that differ, and the values that hold attributes of their own."""
    values = (value for diff in change.diffs for value in (diff.before, diff.after))
    nested = [value for value in values if value and value.startswith(("{", "["))]
    return [*(diff.path for diff in change.diffs), *nested]


def could_make(call: str, change: Change) -> bool:
    """Whether the call can write anything that differs. Where that is in doubt, it can."""
    limited = next((each for each in _LIMITED if re.fullmatch(each.names, call)), None)
    kind = _TYPE.search(change.address)
    if limited is None or kind is None:
        return True
    if change.action is Action.CREATE:
        # It is gone, so its diffs list every attribute and say nothing of how it went.
        names = [kind[1]] if limited.can_remove else []
    elif change.diffs:
        names = [kind[1], *_names_in(change)]
    else:
        return True
    part = re.compile(f"(?<![a-z])({limited.parts})(?![a-z])")
    return any(map(part.search, names))
