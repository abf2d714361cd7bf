"""Turns one EventBridge event of CloudTrail's into a `CloudEvent`."""

import hashlib
import json
import re
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from driftgate_adapters.events.cloudtrail.fields import Fields, flag, table, text
from driftgate_adapters.events.cloudtrail.identity import caller_of
from driftgate_adapters.events.cloudtrail.names import written_names
from driftgate_adapters.events.cloudtrail.way_in import is_own_call, way_in
from driftgate_adapters.nesting import TooDeep, load_json
from driftgate_core.model.edit import Edit
from driftgate_core.model.hint import CloudEvent

# Neither EventBridge nor SQS carries more.
LARGEST_EVENT = 2**20
_API_CALL = "AWS API Call via CloudTrail"
_READS = re.compile(r"(Batch)?(Describe|Get|Head|List|Lookup|Search)(?![a-z])")
_LONGEST_WORD = 100
_YEARS = range(2000, 3000)


class Malformed(Exception):
    """It isn't an event. The message quotes nothing of it."""


class Skipped(StrEnum):
    """Why an event tells of no change to look for."""

    OTHER = "not an API call"
    READ = "a read"
    DATA = "a data event"
    FAILED = "a failed call"
    DRY_RUN = "a dry run"
    OWN = "driftgate's own call"


def _load(raw: str | bytes) -> Fields:
    try:
        document = load_json(raw, "The event")
    except TooDeep:
        raise Malformed("The event is nested too deeply.") from None
    except ValueError:
        raise Malformed("The event isn't JSON. Send it as EventBridge gives it.") from None
    if not isinstance(document, dict):
        raise Malformed("The event isn't a JSON object. Send one event at a time.")
    return document


def _why_skipped(record: Fields) -> Skipped | None:
    # Older records don't say whether they are reads.
    unmarked = record.get("readOnly") is None
    if flag(record, "readOnly") or (unmarked and _READS.match(text(record, "eventName"))):
        return Skipped.READ
    if text(record, "eventCategory") == "Data":
        return Skipped.DATA
    if record.get("errorCode") or record.get("errorMessage"):
        return Skipped.FAILED
    request = table(record, "requestParameters")
    if any(flag(request, key) for key in ("dryRun", "DryRun")):
        return Skipped.DRY_RUN
    return Skipped.OWN if is_own_call(record) else None


def _time(written: str) -> datetime:
    try:
        moment = datetime.fromisoformat(written)
    except ValueError:
        moment = None
    if moment is None or moment.year not in _YEARS:
        raise Malformed("The event's detail.eventTime isn't a time like 2030-01-31T09:30:00Z.")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _id(event: Fields, record: Fields) -> str:
    """Prefer CloudTrail's ID, which stays the same by whichever rule the event comes."""
    given = text(record, "eventID", _LONGEST_WORD) or text(event, "id", _LONGEST_WORD)
    return given or hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()


def _resources(*holders: Fields) -> list[Any]:
    lists = (holder.get("resources") for holder in holders)
    return [item for each in lists if isinstance(each, list) for item in each]


def read_event(raw: str | bytes) -> CloudEvent | Skipped:
    """Read an event, as EventBridge sends it or as SNS wraps it. Raises `Malformed`."""
    event = _load(raw)
    if event.get("Type") == "Notification" and isinstance(event.get("Message"), str):
        event = _load(event["Message"])
    kind, record = text(event, "detail-type"), event.get("detail")
    if not kind or not isinstance(record, dict):
        raise Malformed(
            "The event has no detail-type or no detail. Send EventBridge's whole event, "
            "with no input transformer."
        )
    if kind != _API_CALL:
        return Skipped.OTHER
    if not (action := text(record, "eventName", _LONGEST_WORD)):
        raise Malformed("The event has no detail.eventName. Send CloudTrail's record unchanged.")
    if skipped := _why_skipped(record):
        return skipped
    account = text(record, "recipientAccountId", _LONGEST_WORD) or text(
        event, "account", _LONGEST_WORD
    )
    region = text(record, "awsRegion", _LONGEST_WORD) or text(event, "region", _LONGEST_WORD)
    service = text(record, "eventSource", _LONGEST_WORD).partition(".")[0]
    caller, (via, tool) = caller_of(table(record, "userIdentity"), account), way_in(record)
    edit = Edit(
        actor=caller.actor,
        at=_time(text(record, "eventTime") or text(event, "time")),
        action=action,
        via=via,
        id=_id(event, record),
        name=caller.name,
        role=caller.role,
        tool=tool,
        email=caller.email,
    )
    names = written_names(record, service, _resources(record, event))
    return CloudEvent(edit, account, region, names, service)
