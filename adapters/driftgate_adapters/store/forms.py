"""The keys under which the core's values are stored as JSON.

Released databases have these keys, so none may change. When a field is renamed, give it its old key
here, as in `new_name="key"`. A new field needs a key, and a default for the rows that lack it.
"""

from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, with_config

from driftgate_core.messages.message import Attachment, Block, Button, Message, Span
from driftgate_core.model.actor import Actor, Origin
from driftgate_core.model.agent import AgentReason
from driftgate_core.model.alert import Listing
from driftgate_core.model.calendar import Freeze, FreezeState
from driftgate_core.model.catalog import Order
from driftgate_core.model.command import Command
from driftgate_core.model.envelope import Envelope
from driftgate_core.model.estate import Stamp, Version
from driftgate_core.model.finding import Finding
from driftgate_core.model.known import KnownConfiguration, KnownEnvironment
from driftgate_core.model.patch import Sent
from driftgate_core.model.plan import Change, Diff, Plan, Revision, Script
from driftgate_core.model.proposal import Decline, Proposal, Receipt, Vote
from driftgate_core.model.suppression import SuppressedChange, Suppression
from driftgate_core.model.symptom import Reading, Symptom

T = TypeVar("T")


def _keys(names: str, **renamed: str) -> dict[str, str]:
    """Each field's key. The fields in `names` have the same name as their key."""
    return {name: name for name in names.split()} | renamed


KEYS: dict[type, dict[str, str]] = {
    Actor: _keys("account groups outsider deactivated unconfirmed"),
    SuppressedChange: _keys("hold included"),
    Attachment: _keys("name text"),
    Block: _keys("layout lines"),
    Button: _keys("label command tone typed form_only"),
    Change: _keys(
        "address action cause fingerprint diffs note verb weakens fix_weakens remembered"
    ),
    AgentReason: _keys("agent reason"),
    Command: _keys("key account origin text answers clicked aside"),
    Decline: _keys("number by reason addresses"),
    Diff: _keys("path before after forces_replacement"),
    Envelope: _keys("reversibility impact"),
    Finding: _keys(
        "id target subject remedy opened_at state resolved_at card proposal told note unseen "
        "seen_on dismissed_by recovered gave_way_to listings"
    ),
    Freeze: _keys("until reason by source"),
    FreezeState: _keys("ordered shown carried"),
    Suppression: _keys("target address why by reason until sent despite taken blocks"),
    KnownConfiguration: _keys("fingerprint version environments"),
    KnownEnvironment: _keys("channels removed renamed_to"),
    Listing: _keys("current received_at expires_at rule key scrape long_down server"),
    Message: _keys("title blocks tone buttons attachment ping topic"),
    Order: _keys("action args saved undoes"),
    Origin: _keys("channel thread"),
    Plan: _keys(
        "changes envelope digest tool revert dependents unchecked side_effects only safe "
        "reach tree source order subject caution revertible script revision shortcut inputs "
        "version"
    ),
    Proposal: _keys(
        "id target environment plan tier created_at expires_at state remind_at proposer "
        "requester resumed_by claim picked reverts resumes takes_card wave asides stamp "
        "declines held freeze brake symptoms replaces churn replaced_by votes note stopped_by "
        "ended_at worker receipt unlocked_by"
    ),
    Reading: _keys("name health evidence identity"),
    Receipt: _keys(
        "started_at phase snapshot steps output error advice inverse rest checks_before "
        "checks_after undone revision"
    ),
    Revision: _keys("commit url"),
    Script: _keys("verify undo clear_timeout preface clear_for verify_undo"),
    Sent: _keys("label url ticket"),
    Span: _keys("text style url"),
    Stamp: _keys("saved_at digest"),
    Symptom: _keys(
        "about summary evidence offer kind labels key since source identity label_hashes"
    ),
    Version: _keys("saved_at loaded_at"),
    Vote: _keys("actor at break_glass reason asked unattended"),
}

for _kind, _fields in KEYS.items():
    with_config(ConfigDict(alias_generator=_fields.__getitem__, serialize_by_alias=True))(_kind)

_adapters: dict[type, TypeAdapter[Any]] = {}


def stored(kind: type[T]) -> TypeAdapter[T]:
    """Converts a value to its stored JSON and back. Each is slow to build, so it is made on use."""
    if kind not in _adapters:
        _adapters[kind] = TypeAdapter(kind)
    return _adapters[kind]
