"""What CloudTrail's events may call each AWS resource of a root."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terraform.resources import Resource
from driftgate_core.model.hint import CloudResource
from driftgate_core.redaction import Redactor

_OWN_NAMES = ("id", "arn", "name", "identifier", "url")
_PLAIN_NAMES = ("bucket", "role", "user", "group", "repository")
# What a part of a resource calls that resource, where its own type doesn't say.
_PARENTS = frozenset(
    {
        *_PLAIN_NAMES,
        *("roles", "users", "groups", "rule", "function_name", "log_group_name", "table_name"),
        *("route_table_id", "zone_id", "instance_id", "rest_api_id", "api_id", "secret_id"),
        *("resource_id", "resource_arn"),
    }
)
# Many resources share these, so a call that names one says nothing of this resource.
_SHARED = ("policy_arn", "vpc_id")
# For the types that have no ARN, by how they start.
_SERVICES = {"aws_s3_": "s3", "aws_iam_": "iam", "aws_security_group": "ec2", "aws_vpc_": "ec2"}


def _is_named_in_type(key: str, kind: str) -> bool:
    """Whether an attribute names the thing in the type, as `function_name` or `bucket` does."""
    stem, _, ending = key.rpartition("_")
    noun = key if key in _PLAIN_NAMES else stem if ending in _OWN_NAMES else ""
    return bool(noun) and f"_{noun}_" in f"{kind}_" and key not in _SHARED


def _names(kind: str, values: Json) -> Iterator[object]:
    is_part = not values.get("arn") and any(values.get(key) for key in _PARENTS)
    for key, value in values.items():
        # A part's name, such as an inline policy's, is unique only within its parent.
        is_own = key in _OWN_NAMES and not (is_part and key == "name")
        if is_own or _is_named_in_type(key, kind) or (is_part and key in _PARENTS):
            yield from value if isinstance(value, list) else [value]


def _described(resource: Resource, redactor: Redactor) -> CloudResource:
    # One that was deleted by hand has only its record.
    values = resource.masked(resource.live or resource.recorded)
    values = values if isinstance(values, dict) else {}
    names = {
        name
        for name in _names(resource.type, values)
        if isinstance(name, str) and name and not redactor.reveals(name)
    }
    found = CloudResource(resource.address, tuple(sorted(names)))
    arn = values["arn"].split(":") if str(values.get("arn")) in names else []
    if len(arn) > 5:
        service, region, account = arn[2:5]
        account = account if account.isdigit() else ""
        return replace(found, service=service, region=region, account=account)
    known = (service for start, service in _SERVICES.items() if resource.type.startswith(start))
    return replace(found, service=next(known, ""))


def of_root(resources: Sequence[Resource], redactor: Redactor) -> tuple[CloudResource, ...]:
    """Return the root's AWS resources. A part that has no ARN is where its parent is."""
    described = (
        _described(each, redactor) for each in resources if each.type.startswith(("aws_", "awscc_"))
    )
    found = [each for each in described if each.names]
    places: dict[tuple[str, str], set[tuple[str, str]]] = {}
    for each in found:
        for name in each.names if each.account else ():
            places.setdefault((each.service, name), set()).add((each.account, each.region))

    def placed(resource: CloudResource) -> CloudResource:
        keys = ((resource.service, name) for name in resource.names)
        parents = {place for key in keys for place in places.get(key, ())}
        if resource.account or len(parents) != 1:
            return resource
        account, region = parents.pop()
        return replace(resource, account=account, region=region)

    return tuple(map(placed, found))
