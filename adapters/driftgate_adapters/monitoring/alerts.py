"""Reading alerts as Alertmanager, Grafana and Prometheus write them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from driftgate_adapters import nesting
from driftgate_adapters.monitoring.settings import SourceSettings
from driftgate_adapters.web.client import open_client
from driftgate_core.digest import canonical
from driftgate_core.errors import BackendError
from driftgate_core.model.symptom import Kind, Symptom
from driftgate_core.redaction import HIDDEN, Redactor, is_secret_name, without_named
from driftgate_core.text import clip, one_line

MOST_ALERTS = 10_000
MOST_LABELS, _LONGEST = 100, 1000

_Words = Annotated[dict[str, str], BeforeValidator(lambda it: {} if it is None else it)]


class Malformed(Exception):
    """The text says what is wrong, and quotes none of the input."""


class PastLimit(Malformed):
    pass


class TooMany(PastLimit):
    pass


class _Alert(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    labels: Annotated[dict[str, str], Field(min_length=1, max_length=MOST_LABELS)]
    annotations: _Words = {}
    # A word in a webhook, and an object in Alertmanager's API. Prometheus says `state`.
    status: str | dict[str, Any] | None = None
    state: str | None = None
    starts_at: datetime | None = Field(None, alias="startsAt")
    active_at: datetime | None = Field(None, alias="activeAt")


_ALERTS = TypeAdapter(Annotated[list[_Alert], Field(max_length=MOST_ALERTS)])


@dataclass
class Batch:
    firing: list[Symptom] = field(default_factory=list)
    resolved: list[Symptom] = field(default_factory=list)
    # Silenced, inhibited or pending.
    lingering: list[Symptom] = field(default_factory=list)


def _symptom(alert: _Alert, source: str, redactor: Redactor) -> Symptom:
    def shown(name: str, text: str) -> str:
        text = without_named(text[: 2 * _LONGEST])
        return HIDDEN if is_secret_name(name) else clip(one_line(redactor.text(text)), _LONGEST)

    labels = {shown("", name): shown(name, value) for name, value in sorted(alert.labels.items())}
    notes = [
        shown("", " ".join(alert.annotations[name].split()))
        for name in ("summary", "description", "message", "runbook_url")
        if alert.annotations.get(name)
    ]
    listed = ", ".join(f"{name}={it}" for name, it in labels.items() if name != "alertname")
    began = alert.starts_at or alert.active_at
    return Symptom(
        about=clip(labels.get("alertname") or "(no name)", 100),
        summary=notes[0] if notes else "firing",
        evidence=tuple(filter(None, [listed, *notes[1:]])),
        kind=Kind.ALERT,
        labels=labels,
        # From the labels, so that a webhook and a poll agree on which alert this is.
        key=hashlib.sha256(canonical(alert.labels)).hexdigest()[:16],
        since=began and began.replace(tzinfo=began.tzinfo or UTC),
        source=source,
    )


def _batch(alerts: Any, default: Any, source: str, redactor: Redactor) -> Batch:
    try:
        parsed = _ALERTS.validate_python(alerts)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        if error["type"] == "too_long" and not error["loc"]:
            raise TooMany(f"It has more than {MOST_ALERTS:,} alerts.") from None
        place = ".".join(map(str, ("alerts", *error["loc"][:2])))
        if error["type"] == "too_long":
            raise PastLimit(f"{place}: an alert can have {MOST_LABELS} labels at most.") from None
        raise Malformed(f"{place}: {error['msg']}.") from None
    batch = Batch()
    lists = {
        **dict.fromkeys(("firing", "alerting", "active", "unprocessed"), batch.firing),
        **dict.fromkeys(("suppressed", "pending"), batch.lingering),
        "resolved": batch.resolved,
    }
    for number, alert in enumerate(parsed):
        status = alert.status.get("state") if isinstance(alert.status, dict) else alert.status
        if (into := lists.get(str(status or alert.state or default).lower())) is None:
            raise Malformed(f"alerts.{number}.status: it should be firing or resolved.")
        into.append(_symptom(alert, source, redactor))
    return batch


def _json(raw: bytes) -> Any:
    try:
        return nesting.load_json(raw, "It")
    except nesting.TooDeep as error:
        raise PastLimit(str(error)) from None
    except ValueError:
        raise Malformed("It isn't JSON.") from None


def from_webhook(raw: bytes, redactor: Redactor) -> Batch:
    payload = _json(raw)
    if not isinstance(payload, dict) or "alerts" not in payload:
        raise Malformed("It has no “alerts”. Send Alertmanager's or Grafana's webhook.")
    return _batch(payload["alerts"], payload.get("status"), "", redactor)


def from_poll(raw: bytes, alertmanager: bool, source: str, redactor: Redactor) -> Batch:
    try:
        listed = _json(raw)
        return _batch(listed if alertmanager else listed["data"]["alerts"], None, source, redactor)
    except PastLimit as error:
        raise BackendError(f"Its answer is refused. {error}") from None
    except (Malformed, KeyError, TypeError):
        raise BackendError("Its answer isn't a list of alerts. Check the address.") from None


async def poll(
    name: str, source: SourceSettings, variables: Mapping[str, str], redactor: Redactor
) -> Batch:
    """Silenced alerts are asked for too, since leaving them out would make them look cleared."""
    url = (
        f"{source.alertmanager}api/v2/alerts"
        if source.alertmanager
        else f"{source.prometheus}api/v1/alerts"
    )
    async with open_client(source, variables) as client:
        status, raw = await client.request("GET", url)
    if status != 200:
        raise BackendError(f"It answered HTTP {status}.")
    return from_poll(raw, bool(source.alertmanager), name, redactor)
