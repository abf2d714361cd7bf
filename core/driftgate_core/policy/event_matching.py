"""Which resources an event may be about."""

from collections import defaultdict
from collections.abc import Iterable

from driftgate_core.model.hint import CloudEvent, ReceivedEvent, ResourceName

# Their names are unique in an account, and a call can be logged in another region than the
# provider's.
_GLOBAL_SERVICES = frozenset(
    {
        "budgets",
        "cloudfront",
        "globalaccelerator",
        "iam",
        "networkmanager",
        "organizations",
        "route53",
        "route53domains",
        "s3",
        "shield",
        "waf",
    }
)


def _agree(one: str, other: str) -> bool:
    return not one or not other or one == other


def _is_in_reach(event: CloudEvent, resource: ResourceName) -> bool:
    """Whether the call could write to the resource. A name alone may be a reference, or chance."""
    is_global = not _GLOBAL_SERVICES.isdisjoint((event.service, resource.service))
    return (
        _agree(event.account, resource.account)
        and _agree(event.service, resource.service)
        and (is_global or _agree(event.region, resource.region))
    )


def matches(
    events: Iterable[ReceivedEvent], names: Iterable[ResourceName]
) -> dict[ReceivedEvent, set[tuple[str, str]]]:
    """Return, for each event, the target and address of every resource that it may be about."""
    by_name = defaultdict(list)
    for resource in names:
        by_name[resource.name].append(resource)
    return {
        received: {
            (resource.target, resource.address)
            for name in received.event.names
            for resource in by_name[name]
            if _is_in_reach(received.event, resource)
        }
        for received in events
    }
