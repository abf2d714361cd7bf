"""The action that an `ansible` target offers."""

from driftgate_core.model.catalog import CatalogAction, Parameter
from driftgate_core.model.envelope import Envelope, Impact, Reversibility

# Each name is then looked up, and none reaches Ansible as it was typed.
_NAMES = r"[\w.:/@+-]+([, ]+[\w.:/@+-]+)*,?"

PLAYBOOK = CatalogAction(
    "playbook",
    "Run the whole playbook, with the tasks that check mode can't preview.",
    # The usual one. Each plan works out its own, as a fix does.
    Envelope(Reversibility.RECOVERABLE, Impact.TENANT),
    (
        Parameter(
            "tags",
            "names of tags, separated by commas",
            "config,deploy",
            _NAMES,
            required=False,
            any_case=False,
        ),
        Parameter(
            "hosts",
            "names of hosts or groups, separated by commas, and no patterns",
            "web1,web2",
            _NAMES,
            required=False,
            any_case=False,
        ),
    ),
    stands_alone=True,
    replaceable=True,
)
