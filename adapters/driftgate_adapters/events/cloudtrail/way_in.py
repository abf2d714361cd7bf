"""How a call was made: in the console, with the CLI, or by another tool."""

import re

from driftgate_adapters.events.cloudtrail.fields import Fields, flag, table, text
from driftgate_core.model.edit import Via
from driftgate_core.text import clip

# CloudTrail cuts a user agent at this length.
_LONGEST_AGENT = 1024
_LONGEST_TOOL = 60
# The first match counts. A tool's agent also names what it is built on, so those come later.
_PROGRAMS = [
    (re.compile(pattern, re.IGNORECASE), via, tool)
    for pattern, via, tool in (
        (r"\bpulumi\b", Via.TOOL, "Pulumi"),
        (r"\bcrossplane\b", Via.TOOL, "Crossplane"),
        (r"\bopentofu\b", Via.TOOL, "OpenTofu"),
        (r"\bterraform\b", Via.TOOL, "Terraform"),
        (r"\bansible\b", Via.TOOL, "Ansible"),
        (r"\baws-cdk\b", Via.TOOL, "AWS CDK"),
        (r"\beksctl\b", Via.TOOL, "eksctl"),
        (r"^aws-cli/", Via.CLI, "aws"),
        (r"^AWSPowerShell", Via.CLI, "AWS Tools for PowerShell"),
        (r"\bexec-env/CloudShell\b", Via.CLI, "CloudShell"),
        (r"^Boto3/", Via.TOOL, "Boto3"),
    )
]
_CONSOLE = re.compile(r"^Mozilla/|^[\w .-]*console|^signin\.amazonaws\.com", re.IGNORECASE)
# AWS passed the call on, and doesn't say from where.
_INTERNAL = re.compile(r"^(aws[ -]internal|Coral/)", re.IGNORECASE)


def _agent(record: Fields) -> str:
    # S3 puts brackets around it.
    return text(record, "userAgent", _LONGEST_AGENT).strip("[]")


def is_own_call(record: Fields) -> bool:
    """Return whether driftgate's tools made it. Anyone can claim that, and wait for the scan."""
    return bool(re.search(r"(?:^|[\s/])driftgate(?:$|[\s/])", _agent(record)))


def way_in(record: Fields) -> tuple[Via, str]:
    """Return the way in, and the program's name if there is one."""
    service = text(table(record, "userIdentity"), "invokedBy", _LONGEST_TOOL)
    if service and not (_CONSOLE.search(service) or _INTERNAL.search(service)):
        return Via.TOOL, service
    agent = _agent(record)
    # Programs in CloudShell have the console's credentials, so the agent is read first.
    for pattern, via, tool in _PROGRAMS:
        if pattern.search(agent):
            return via, tool
    if flag(record, "sessionCredentialFromConsole") or _CONSOLE.search(agent):
        return Via.CONSOLE, ""
    if not agent or _INTERNAL.search(agent):
        return Via.UNKNOWN, ""
    return Via.TOOL, clip(re.split(r"[/\s,]", agent)[0], _LONGEST_TOOL)
