"""What it means when the server refuses a dry run, and what a person can do about it."""

import re

from driftgate_adapters.backends.kubernetes import plans
from driftgate_adapters.backends.kubernetes.cluster import Denied
from driftgate_adapters.backends.kubernetes.objects import KINDS_WITH_DATA
from driftgate_adapters.backends.kubernetes.writes import Write
from driftgate_core.text import clip

_BY_ADMISSION = re.compile("denied (the )?request")
_BY_RBAC = re.compile(r"cannot \w+ resource")
_IMMUTABLE = re.compile(
    "immutable|may not (be )?change|cannot change|updates to .* are forbidden", re.I
)
_UNREADABLE = re.compile("strict decoding error|cannot unmarshal|cannot be handled as")
_ACCEPT = "To keep what is live, accept it"


def lacks_permission(denied: Denied) -> bool:
    return denied.status == 403 and bool(_BY_RBAC.search(denied.raw_message))


def is_about_immutable_field(denied: Denied) -> bool:
    """Whether only an update is refused. A policy's refusal is never got round by a replacement."""
    message = denied.raw_message
    return (
        denied.status == 422
        and not _BY_ADMISSION.search(message)
        and bool(_IMMUTABLE.search(message))
    )


def is_malformed(denied: Denied) -> bool:
    """Whether the manifest has an unknown field, or a value of the wrong type."""
    if _BY_ADMISSION.search(denied.raw_message):
        return False
    return (
        denied.status == 400
        or "patch" in denied.fields
        or bool(_UNREADABLE.search(denied.raw_message))
    )


def is_failure(denied: Denied) -> bool:
    """Whether the server gave no verdict on the change, so that the scan is an error."""
    if _BY_ADMISSION.search(denied.raw_message):
        return False
    return is_malformed(denied) or denied.status not in (403, 422)


def may_be_replaced(write: Write) -> bool:
    """Whether a fix may delete the object and make it again.

    An operator may delete anything along with a custom resource. A StatefulSet's claims would
    stay as they are, so replacing it for their template stops its pods and mends nothing.
    """
    return not (
        write.ref.kind in KINDS_WITH_DATA
        or write.ref.is_custom
        or plans.loses_volumes(write)
        or any("volumeClaimTemplates" in edit.keys for edit in write.edits)
    )


def way_forward(denied: Denied) -> str:
    """Return a finding's note: why no fix can make these edits, and what to do instead."""
    if lacks_permission(denied):
        return "this account may not change it. Give it the permission, or fix it by hand"
    if "can not be less than" in denied.raw_message:
        return f"a volume can't shrink. {_ACCEPT}"
    if is_about_immutable_field(denied):
        return f"it can't be changed in place, and replacing it risks data. {_ACCEPT}"
    reason = clip(str(denied), 300).rstrip(".")
    return f"the server refuses the fix: {reason}. Mend that, or change the code"
