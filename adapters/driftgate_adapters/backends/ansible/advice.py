"""What to tell someone whose task still reports a change after it has run."""

import json
from collections.abc import Iterable, Sequence

from driftgate_core.model.address import SEPARATOR, Address
from driftgate_core.model.plan import Change
from driftgate_core.text import some

_MAX_RULES = 3


def for_addresses(addresses: Iterable[str]) -> str:
    names = dict.fromkeys(Address(address).part for address in addresses)
    rules = [f"*{SEPARATOR}{name}" for name in names][:_MAX_RULES]
    return (
        f"If that is expected of {some(list(names), _MAX_RULES)}, give it “changed_when: false”, "
        f"or add this to the target:\nignore = {json.dumps(rules, ensure_ascii=False)}"
    )


def ignore_rule(changes: Sequence[Change]) -> str:
    return for_addresses(change.address for change in changes)
