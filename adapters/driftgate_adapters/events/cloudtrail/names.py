"""The IDs, ARNs and names of what a call wrote to, without those that it only refers to.

AWS names a parameter after what it identifies, and a call after what it writes. So `groupId` is the
subject of AuthorizeSecurityGroupIngress, and `vpcId` isn't that of CreateSecurityGroup. Only keys
that identify something are read, which leaves out values, passwords, tags and documents.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from driftgate_adapters.events.cloudtrail.fields import HIDDEN, Fields, table, text

MOST_NAMES = 1000
# In bytes. A longer ARN is possible, and then the resource's ID or name still finds it.
_LONGEST_NAME = 1024
_LONGEST_KEY = 80
_WORD = re.compile(r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z]+")
_UNIQUE = frozenset({"id", "arn", "identifier", "url"})
_SUFFIXES = _UNIQUE | {"name"}
# Keys that identify something without saying so.
_NOUNS = frozenset({"bucket", "cluster", "resource", "rule", "service"})
# Words that say nothing of what a key holds.
_FILLER = frozenset({"item", "set", "list", "request", "response", "result", "revoked"})
# What is under these keys is the user's own, whatever its keys are called.
_FREE_FORM = frozenset({"tag", "tagging", "attribute", "parameter", "variable", "policy", "value"})
# A key with one of these words names another resource, unless the call is named after it too.
_REFERENCES = frozenset(
    {"source", "destination", "target", "kms", "role", "vpc", "subnet", "security", "gateway"}
)
_NO_RESOURCE = re.compile(r"(accessKey|attribute|external|request)(Id|Name)", re.IGNORECASE)
_CREATING = frozenset({"create", "run", "allocate", "register", "copy", "import", "restore"})


def _words(name: str) -> list[str]:
    """Split a key or a call's name into lower-case words, in the singular."""
    # RDS's keys start like dBInstanceIdentifier.
    found = _WORD.findall(name[:1].upper() + name[1:_LONGEST_KEY])
    return [re.sub(r"(?<=\w\w)(?<!s)s$", "", word.lower()) for word in found]


@dataclass(frozen=True)
class _Parameter:
    # What the key says that it identifies. Empty for `name`, `id` and `arn`.
    subject: frozenset[str]
    suffix: str
    value: str


def _parameters(value: Any, action: frozenset[str], key: str = "") -> Iterator[_Parameter]:
    """Yield the identifiers at the top, and in tables that are about the call's own subject."""
    words = [word for word in _words(key) if word not in _FILLER]
    if isinstance(value, list):
        for item in value:
            yield from _parameters(item, action, key)
    elif isinstance(value, dict):
        about = frozenset(words) - _SUFFIXES
        is_wrapper = key.endswith(("Request", "Response"))
        if about <= action and (is_wrapper or about.isdisjoint(_FREE_FORM)):
            for inner, item in value.items():
                # EC2 writes some lists as {"tag": 1, "content": "i-0abc"}.
                yield from _parameters(item, action, key if inner == "content" else inner)
    elif isinstance(value, str) and words and not _NO_RESOURCE.fullmatch(key):
        if words[-1] in _SUFFIXES:
            yield _Parameter(frozenset(words[:-1]), words[-1], value)
        elif len(words) == 1 and words[0] in _NOUNS:
            yield _Parameter(frozenset(words), "name", value)


def _requested(request: Fields, action: frozenset[str]) -> list[str]:
    found = list(_parameters(request, action))
    if named := [each.value for each in found if each.subject <= action]:
        return named
    # CreateRoute writes to its routeTableId.
    found = [each for each in found if _REFERENCES.isdisjoint(each.subject - action)]
    if related := [each.value for each in found if each.subject & action]:
        return related
    # PutRetentionPolicy writes to its logGroupName. What is new is named only in the response.
    return [each.value for each in found] if action.isdisjoint(_CREATING) else []


def _iam_policy(request: Fields, call: str) -> list[str] | None:
    """Name the holder of a policy. A managed policy isn't changed by being attached."""
    if not (found := re.fullmatch(r"(Attach|Detach|Put|Delete)(Role|User|Group)Policy", call)):
        return None
    holder = text(request, f"{found[2].lower()}Name")
    inline = text(request, "policyName")
    return [holder, f"{holder}:{inline}"] if inline else [holder]


def _dns_records(request: Fields, call: str) -> list[str] | None:
    """Name each record as Terraform's ID for it does."""
    if call != "ChangeResourceRecordSets":
        return None
    zone = text(request, "hostedZoneId").removeprefix("/hostedzone/")
    changes = table(request, "changeBatch").get("changes")
    names = [zone]
    for change in changes if isinstance(changes, list) else []:
        record = table(change, "resourceRecordSet") if isinstance(change, dict) else {}
        name = text(record, "name").lower().rstrip(".")
        parts = (zone, name, text(record, "type"), text(record, "setIdentifier"))
        names.append("_".join(filter(None, parts)))
    return names


def _listed(resources: list[Any], service: str, written: list[str]) -> list[str]:
    """Return the ARNs under `resources`, without those that the call only used, such as a key."""
    arns = [each.get("ARN") if isinstance(each, dict) else each for each in resources]
    own = [arn for arn in arns if isinstance(arn, str) and arn.split(":")[2:3] == [service]]
    endings = tuple(f"{mark}{name.lstrip('/')}" for name in written[:MOST_NAMES] for mark in ":/")
    named = [arn for arn in own[:MOST_NAMES] if arn.endswith(endings) or arn in written]
    return named or (own if len(set(own)) == 1 or not written else [])


def _usable(name: str) -> bool:
    return name not in ("", HIDDEN) and name.isprintable() and len(name.encode()) <= _LONGEST_NAME


def written_names(record: Fields, service: str, resources: list[Any]) -> tuple[str, ...]:
    call, request = text(record, "eventName"), table(record, "requestParameters")
    # Any call may call its subject a resource. A security group's rules are part of it.
    action = frozenset([*_words(call), "resource", *(["rule"] if "SecurityGroup" in call else [])])
    names = _iam_policy(request, call) or _dns_records(request, call)
    if names is None:
        names = _requested(request, action)
        names += [
            each.value
            for each in _parameters(table(record, "responseElements"), action)
            if each.subject <= action and each.suffix in _UNIQUE
        ]
    names += _listed(resources, service, names)
    return tuple(islice(filter(_usable, dict.fromkeys(names)), MOST_NAMES))
