"""A change of order is shown, whatever else changed in the list."""

import pytest

from driftgate_adapters.backends._shared.diff import Differ, Secret
from driftgate_core.redaction import Redactor


def shown(before, after):
    return [
        (diff.before, diff.after) for diff in Differ(Redactor()).between(before, after, "rules")
    ]


MOVED = ('in the order ["deny", "allow"]', 'in the order ["allow", "deny"]')


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (["log", "allow", "deny"], [MOVED]),
        (["log", "allow", "deny", "drop"], [MOVED, (None, '"drop"')]),
        (["allow", "deny"], [MOVED, ('"log"', None)]),
        (["drop", "log", "deny", "allow"], [(None, '"drop"')]),
    ],
)
def test_what_moved_is_named(after, expected):
    assert shown(["log", "deny", "allow"], after) == expected


def test_secrets_that_move_stay_hidden():
    first, second = Secret("hunter2"), Secret("swordfish")
    hidden = "in the order [(sensitive), (sensitive)]"
    assert shown([first, second], [second, first]) == [(hidden, hidden)]
