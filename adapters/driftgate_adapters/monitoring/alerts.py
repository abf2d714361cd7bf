"""Reading alerts as Alertmanager, Grafana and Prometheus write them."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Any
from urllib.parse import unquote, unquote_plus

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from driftgate_adapters import nesting
from driftgate_core.digest import canonical
from driftgate_core.errors import BackendError
from driftgate_core.model import links
from driftgate_core.model.alert import Listing, Resolution
from driftgate_core.model.links import LinkKind
from driftgate_core.model.symptom import Kind, Symptom
from driftgate_core.redaction import HIDDEN, Redactor, is_named_secret
from driftgate_core.steps import giving_way
from driftgate_core.text import clip, one_line

MOST_ALERTS = 10_000
MOST_LABELS, _MAX_LENGTH = 100, 1000
_MAX_LEFT_OUT = 10**9
# The parameters that let a signed URL in. Other secrets are known by the usual names.
_CREDENTIALS = {"sig", "signature", "x-amz-signature", "x-goog-signature", "auth", "key", "jwt"}
# Grafana gives a reason only where the state isn't what evaluating the rule would have made it.
_GRAFANA_REASONS = {
    "MissingSeries": "its series has disappeared",
    "NoData": "its query returns no data",
    "Error": "its query fails",
    "Paused": "its rule was paused",
    "RuleDeleted": "its rule was deleted",
    "Updated": "its rule was changed",
}

# Adds an alert's rule to its listing. It is given the labels before they are redacted.
AddRule = Callable[[Listing, Mapping[str, str]], Listing]
_Annotations = Annotated[
    dict[str, str], BeforeValidator(lambda value: {} if value is None else value)
]


def _or_none(value: Any, parse: ValidatorFunctionWrapHandler) -> datetime | None:
    try:
        return _aware(parse(value))
    except ValidationError:
        return None


def _aware(moment: datetime | None) -> datetime | None:
    return moment and moment.replace(tzinfo=moment.tzinfo or UTC)


# A time that becomes None if it can't be parsed, so that the alert is still accepted.
_OptionalTime = Annotated[datetime | None, WrapValidator(_or_none)]


class Malformed(Exception):
    """The input isn't a valid list of alerts. The message says why, and quotes none of it."""


class OverLimit(Malformed):
    pass


class TooMany(OverLimit):
    pass


class _Alert(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    labels: Annotated[dict[str, str], Field(min_length=1, max_length=MOST_LABELS)]
    annotations: _Annotations = {}
    # A word in a webhook, and an object in Alertmanager's API. Prometheus says `state`.
    status: str | dict[str, Any] | None = None
    state: str | None = None
    starts_at: datetime | None = Field(None, alias="startsAt")
    active_at: datetime | None = Field(None, alias="activeAt")
    ends_at: _OptionalTime = Field(None, alias="endsAt")
    updated_at: _OptionalTime = Field(None, alias="updatedAt")
    # Of any type, so that an odd one costs only its link.
    generator_url: Any = Field(None, alias="generatorURL")


_ALERTS = TypeAdapter(Annotated[list[_Alert], Field(max_length=MOST_ALERTS)])


@dataclass
class Batch:
    firing: list[Symptom] = field(default_factory=list)
    resolved: list[Resolution] = field(default_factory=list)
    # Silenced, inhibited or pending.
    silenced_or_pending: list[Symptom] = field(default_factory=list)
    # The listing of each alert that isn't resolved, by address.
    listings: dict[str, Listing] = field(default_factory=dict)
    # For a webhook: which of the sender's groups it is, and how many alerts it left out.
    group: str = ""
    left_out: int = 0


def key_of(value: object) -> str:
    return hashlib.sha256(canonical(value)).hexdigest()[:16]


def _redacted(text: str, redactor: Redactor) -> str:
    """Redact a text, truncating a long one.

    Only its start is read. The end of that is dropped too, since it may be half a secret.
    """
    read = redactor.replace(text[: 2 * _MAX_LENGTH])
    return read if len(text) <= 2 * _MAX_LENGTH else f"{read[:-_MAX_LENGTH] or clip(read, 100)}…"


def _grafana_end_reason(alert: _Alert, redactor: Redactor) -> str:
    if not (reason := alert.annotations.get("grafana_state_reason", "").strip()):
        return ""
    meaning = _GRAFANA_REASONS.get(reason, "of something other than recovery")
    shown = clip(one_line(_redacted(reason, redactor)), 60)
    return f"Grafana ended it because {meaning} ({shown})"


def _has_a_secret(url: str, redactor: Redactor) -> bool:
    decoded = unquote(url)
    readings = {url, decoded, unquote_plus(url), unquote(decoded)}
    parameters = (part.partition("=") for part in re.split("[?#&;]", decoded)[1:])
    return any(map(redactor.reveals, readings)) or any(
        name.lower() in _CREDENTIALS or is_named_secret(name, value)
        for name, _, value in parameters
    )


def _links(alert: _Alert, redactor: Redactor) -> dict[LinkKind, str]:
    """Return the alert's URLs. One with a secret is dropped, as it would be no use redacted."""
    given = {
        LinkKind.RUNBOOK: alert.annotations.get("runbook_url"),
        LinkKind.SOURCE: alert.generator_url,
    }
    return {
        kind: url
        for kind, raw in given.items()
        if isinstance(raw, str) and (url := links.normal(raw)) and not _has_a_secret(raw, redactor)
    }


def _symptom(alert: _Alert, redactor: Redactor) -> Symptom:
    def shown(name: str, text: str) -> str:
        hidden = HIDDEN if is_named_secret(name, text) else _redacted(text, redactor)
        return clip(one_line(hidden), _MAX_LENGTH)

    labels, hashes = {}, {}
    for real in sorted(alert.labels.items()):
        name, value = shown("", real[0]), shown(*real)
        labels[name] = value
        if (name, value) != real:
            hashes[name] = redactor.stand_in(*real)

    def notes(*names: str) -> list[str]:
        given = (alert.annotations[name] for name in names if alert.annotations.get(name))
        return [
            clip(one_line(" ".join(_redacted(each, redactor).split())), _MAX_LENGTH)
            for each in given
        ]

    summary, *more = notes("summary", "description", "message") or ["firing"]
    listed = ", ".join(f"{name}={value}" for name, value in labels.items() if name != "alertname")
    return Symptom(
        about=clip(labels.get("alertname") or "(no name)", 100),
        summary=summary,
        evidence=tuple(filter(None, [listed, *more, *notes("runbook_url")])),
        kind=Kind.ALERT,
        labels=labels,
        label_hashes=hashes,
        links=_links(alert, redactor),
        # From the labels, so that a webhook and a poll agree on which alert this is.
        key=key_of(alert.labels),
        since=_aware(alert.starts_at or alert.active_at),
    )


def _batch(alerts: Any, default: Any, redactor: Redactor, add_rule: AddRule | None = None) -> Batch:
    try:
        parsed = _ALERTS.validate_python(alerts)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        if error["type"] == "too_long" and not error["loc"]:
            raise TooMany(f"It has more than {MOST_ALERTS:,} alerts.") from None
        location = ".".join(map(str, ("alerts", *error["loc"][:2])))
        if error["type"] == "too_long":
            raise OverLimit(
                f"{location}: an alert can have {MOST_LABELS} labels at most."
            ) from None
        raise Malformed(f"{location}: {error['msg']}.") from None
    batch = Batch()
    lists = {
        **dict.fromkeys(("firing", "alerting", "active", "unprocessed"), batch.firing),
        **dict.fromkeys(("suppressed", "pending"), batch.silenced_or_pending),
    }
    for number, alert in enumerate(giving_way(parsed)):
        status = alert.status.get("state") if isinstance(alert.status, dict) else alert.status
        status, symptom = str(status or alert.state or default).lower(), _symptom(alert, redactor)
        if status == "resolved":
            batch.resolved.append(
                Resolution(symptom, alert.ends_at, _grafana_end_reason(alert, redactor))
            )
            continue
        if status not in lists:
            raise Malformed(f"alerts.{number}.status: it should be firing or resolved.")
        lists[status].append(symptom)
        listing = Listing(received_at=alert.updated_at, expires_at=alert.ends_at)
        batch.listings[symptom.address] = add_rule(listing, alert.labels) if add_rule else listing
    return batch


def _json(raw: bytes) -> Any:
    try:
        return nesting.load_json(raw, "It")
    except nesting.TooDeep as error:
        raise OverLimit(str(error)) from None
    except ValueError:
        raise Malformed("It isn't JSON.") from None


def from_webhook(raw: bytes, redactor: Redactor) -> Batch:
    payload = _json(raw)
    if not isinstance(payload, dict) or "alerts" not in payload:
        raise Malformed("It has no “alerts”. Send Alertmanager's or Grafana's webhook.")
    batch = _batch(payload["alerts"], payload.get("status"), redactor)
    batch.group = key_of([payload.get(name) for name in ("receiver", "groupKey")])
    if isinstance(left_out := payload.get("truncatedAlerts"), int):
        batch.left_out = min(max(left_out, 0), _MAX_LEFT_OUT)
    return batch


def from_poll(
    raw: bytes, alertmanager: bool, redactor: Redactor, add_rule: AddRule | None = None
) -> Batch:
    try:
        listed = _json(raw)
        return _batch(
            listed if alertmanager else listed["data"]["alerts"], None, redactor, add_rule
        )
    except OverLimit as error:
        raise BackendError(f"Its answer is refused. {error}") from None
    except (Malformed, KeyError, TypeError):
        raise BackendError("Its answer isn't a list of alerts. Check the address.") from None


def from_rules(
    alerts: Iterable[tuple[dict[str, str], datetime | None]], redactor: Redactor
) -> list[Symptom]:
    """Build symptoms from labels and start times that have already been parsed."""
    parsed = (_Alert.model_construct(labels=labels, activeAt=since) for labels, since in alerts)
    return [_symptom(each, redactor) for each in giving_way(parsed)]
