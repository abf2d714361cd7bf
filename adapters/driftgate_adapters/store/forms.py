"""The JSON keys and columns under which the core's values are stored. None may change."""

from typing import Any, TypeVar

from pydantic import TypeAdapter

from driftgate_adapters.stored_keys import pin_keys
from driftgate_core.messages.message import Attachment, Block, Button, IncidentEvent, Message, Span
from driftgate_core.messages.outgoing import ChannelStatus, Posted
from driftgate_core.model.actor import Actor, Origin
from driftgate_core.model.agent import AgentReason
from driftgate_core.model.alert import Listing
from driftgate_core.model.calendar import Freeze, FreezeState
from driftgate_core.model.catalog import Order
from driftgate_core.model.command import Command
from driftgate_core.model.diagnosis import (
    Diagnosis,
    Inquiry,
    LastExit,
    LogTail,
    RecentChange,
    RecentEvent,
)
from driftgate_core.model.edit import Attribution, Edit
from driftgate_core.model.envelope import Envelope
from driftgate_core.model.estate import Stamp, Version
from driftgate_core.model.fight import Fight
from driftgate_core.model.finding import Finding
from driftgate_core.model.hint import CloudEvent, CloudResource
from driftgate_core.model.incident import Incident
from driftgate_core.model.inventory import Host, Inventory
from driftgate_core.model.known import KnownConfiguration, KnownEnvironment, KnownTarget
from driftgate_core.model.note import Note
from driftgate_core.model.patch import Patch, Sent
from driftgate_core.model.plan import Change, Diff, Plan, Revision, Script, Section
from driftgate_core.model.policy_result import PolicyResult
from driftgate_core.model.proposal import Decline, Proposal, Receipt, Vote
from driftgate_core.model.question import Question
from driftgate_core.model.slot import Slot
from driftgate_core.model.state_links import StateLinks, StateRead
from driftgate_core.model.suppression import SuppressedChange, Suppression
from driftgate_core.model.survey import Gap, Survey
from driftgate_core.model.symptom import Reading, Symptom
from driftgate_core.model.target import TargetStatus
from driftgate_core.model.waits import Behind, Watch

T = TypeVar("T")


# In JSON columns.
pin_keys(Actor, "account groups outsider deactivated unconfirmed timezone")
pin_keys(AgentReason, "agent reason")
pin_keys(Attachment, "name text")
pin_keys(Attribution, "addresses edits")
pin_keys(Behind, "blocker run target")
pin_keys(Block, "layout lines")
pin_keys(Button, "label command tone typed form_only")
pin_keys(Change, "address action cause fingerprint diffs note verb weakens fix_weakens remembered")
pin_keys(Command, "key account origin text answers clicked private", mid_sentence="aside")
pin_keys(Decline, "number by reason addresses")
pin_keys(Diff, "path before after forces_replacement")
pin_keys(CloudEvent, "edit account region names service")
pin_keys(Edit, "actor at action via id name role tool email person may_be_older")
pin_keys(Envelope, "reversibility impact")
pin_keys(
    Finding,
    "id target subject remedy opened_at state resolved_at card proposal told note unseen "
    "seen_on dismissed_by recovered gave_way_to listings owner notes fought_by changed_by "
    "right_at changed_at notice first_lines returns",
)
pin_keys(Fight, "address fixes")
pin_keys(Freeze, "until reason by source")
pin_keys(FreezeState, "ordered shown carried")
pin_keys(KnownConfiguration, "fingerprint version environments")
pin_keys(KnownEnvironment, "channels removed renamed_to")
pin_keys(Listing, "current received_at expires_at rule key scrape long_down server")
pin_keys(Message, "title blocks tone buttons attachment ping topic push incident")
pin_keys(Note, "by at text")
pin_keys(
    Incident,
    "key trigger environment target summary card opened_at proposal findings hazards "
    "damaged owner unanswered_since steps_taken sinks notices",
)
pin_keys(IncidentEvent, "key resolved")
pin_keys(Order, "action args saved undoes")
pin_keys(Origin, "channel thread")
pin_keys(
    Plan,
    "changes envelope digest tool revert dependents unchecked side_effects only safe "
    "reach tree source order subject caution revertible script revision inputs version "
    "policies from_narrow_look",
    narrow_digest="shortcut",
)
pin_keys(PolicyResult, "name effect result messages")
pin_keys(
    Proposal,
    "id target environment plan tier created_at expires_at state remind_at proposer "
    "requester resumed_by claim picked reverts resumes takes_card wave stamp "
    "waits_for_author questions "
    "declines held freeze brake behind symptoms replaces churn replaced_by votes note stopped_by "
    "ended_at worker receipt unlocked_by slot scheduled_by rollout owner notes "
    "dependent_targets hidden_dependents fights changed_by under",
    suppressed="asides",
)
pin_keys(
    Question,
    "message finding address person asked_at edit values answer answered_by answered_at until "
    "limit held",
)
pin_keys(Reading, "name health evidence identity")
pin_keys(
    Receipt,
    "started_at phase snapshot steps output error advice inverse rest checks_before "
    "checks_after undone revision watch",
)
pin_keys(Revision, "commit url")
pin_keys(Script, "verify undo clear_timeout preface clear_for verify_undo sections")
pin_keys(Section, "title text brief detail")
pin_keys(Sent, "label url ticket")
pin_keys(Slot, "start end timezone")
pin_keys(Span, "text style url")
pin_keys(Stamp, "saved_at digest")
pin_keys(SuppressedChange, "included", suppression="hold")
pin_keys(Suppression, "target address why by reason until sent despite taken blocks")
pin_keys(
    Symptom, "about summary evidence offer kind labels key since source identity label_hashes links"
)
pin_keys(Version, "saved_at loaded_at")
pin_keys(Vote, "actor at break_glass reason asked unattended slot")
pin_keys(
    Watch,
    "watched_at identity undo_digest note seconds_watched seconds_unwatched later_runs "
    "earlier_runs",
)

# With a column for each field. So has a server's `Stamp`.
pin_keys(ChannelStatus, "name waiting since rejected failures error not_before")
pin_keys(KnownTarget, "name kind environment identity removed successors renamed_to")
pin_keys(Posted, "ref thread")
pin_keys(
    TargetStatus,
    "name result scanned_at error unchecked declined wanted gaps observed_at failing_since",
)

# In the answers that one server stores for another, which may run an earlier release.
pin_keys(CloudResource, "address names account region service")
pin_keys(
    Diagnosis,
    "about verdict cause full_name problem condition last_exit events changes has_log log offer "
    "advice uses others gaps",
)
pin_keys(Gap, "text address failed")
pin_keys(Host, "name address release commit retained error")
pin_keys(Inquiry, "name namespace with_log")
pin_keys(Inventory, "hosts unit domains database error")
pin_keys(LastExit, "container code reason at restarts")
pin_keys(LogTail, "pod container previous lines")
pin_keys(Patch, "title diff done proof proved left weakens taken")
pin_keys(RecentChange, "summary at by diffs")
pin_keys(RecentEvent, "reason message at times")
pin_keys(StateLinks, "owns reads")
pin_keys(StateRead, "state outputs")
pin_keys(
    Survey,
    "plan seen unmanaged gaps symptoms health_seen complete observed_at links edits "
    "began_at cloud_resources",
)

_adapters: dict[type, TypeAdapter[Any]] = {}


def stored(kind: type[T]) -> TypeAdapter[T]:
    """Return the adapter for a type's stored JSON. Each is slow to build, so it is built on use."""
    if kind not in _adapters:
        _adapters[kind] = TypeAdapter(kind)
    return _adapters[kind]
