"""The keys of a check, and of a source of alerts."""

import re
from datetime import timedelta
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StrictFloat, StrictInt, model_validator

from driftgate_adapters.identity import comparable, digest_of
from driftgate_adapters.settings import (
    Address,
    Connection,
    Duration,
    Name,
    Table,
    Text,
    Url,
)
from driftgate_core.model.links import HOST


def _endpoint(value: str) -> str:
    found = re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\])(?::(\d{1,5}))?", value)
    if not found or int(found[2] or 1) not in range(1, 2**16):
        raise ValueError('write a host and a port, such as "db.example.com:5432"')
    return value


def _link_host(value: str) -> str:
    if not re.fullmatch(rf"(\*\.)?{HOST}", value.lower()):
        raise ValueError(
            'write a host with no port, such as "grafana.example.com" or "*.example.com"'
        )
    return value.lower()


_Endpoint = Annotated[str, AfterValidator(_endpoint)]
_KINDS = {
    "http": {"status", "body", "headers_from", "cert_file", "key_file", "ca_file"},
    "tcp": set(),
    "dns": {"expect"},
    "tls": {"min_days", "ca_file"},
    "promql": {"prometheus", "min", "max", "headers_from", "cert_file", "key_file", "ca_file"},
}


def _identity(settings: Connection, *left_out: str) -> str:
    """Hash the settings, without defaults or credentials.

    A header can choose a tenant or a site, so headers count.
    """
    unrelated = {"ca_file", "cert_file", "key_file", *left_out}
    facts = comparable(settings.model_dump(exclude=unrelated, exclude_defaults=True))
    return digest_of("", {key: value for key, value in facts.items() if value != {}})[:16]


class CheckSettings(Connection):
    http: Address | None = None
    status: Annotated[StrictInt, Field(ge=100, le=599)] | None = None
    body: Text | None = None
    tcp: _Endpoint | None = None
    dns: Text | None = None
    expect: Text | None = None
    tls: _Endpoint | None = None
    min_days: StrictInt = 14
    promql: Text | None = None
    prometheus: Url | None = None
    min: StrictFloat | None = None
    max: StrictFloat | None = None
    latency: Duration | None = None
    timeout: Duration = timedelta(seconds=5)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        given = self.model_fields_set
        if len(kinds := given & _KINDS.keys()) != 1:
            raise ValueError(f"give exactly one of {', '.join(_KINDS)}")
        (kind,) = kinds
        if stray := sorted(given - {kind, "latency", "timeout", *_KINDS[kind]}):
            raise ValueError(f"{stray[0]} doesn't go with {kind}")
        if self.tcp and not re.search(r":\d+$", self.tcp):
            raise ValueError("tcp needs a port, such as “:5432”")
        if self.promql and not (self.prometheus and given & {"min", "max"}):
            raise ValueError("promql needs prometheus, and a min or a max for its values")
        return self

    def identity(self) -> str:
        """Return a hash of what the check tests, and what it expects."""
        return _identity(self, "timeout")


class SourceSettings(Connection):
    alertmanager: Url | None = None
    prometheus: Url | None = None
    every: Duration = timedelta(seconds=30)

    @model_validator(mode="after")
    def _has_a_server(self) -> Self:
        if not (self.alertmanager or self.prometheus):
            raise ValueError("give alertmanager, prometheus or both")
        return self

    def identity(self) -> str:
        """Return a hash of which servers the source polls."""
        return _identity(self, "every")


class AlertsSettings(Table):
    # Where an alert that matches no target is shown.
    environment: Name | None = None
    poll: dict[Name, SourceSettings] = {}
    # The hosts that an alert's URLs may link to, besides those that are polled.
    link_hosts: tuple[Annotated[str, AfterValidator(_link_host)], ...] = ()

    def hosts_to_link(self) -> frozenset[str]:
        polled = (
            url for each in self.poll.values() for url in (each.alertmanager, each.prometheus)
        )
        return frozenset(
            [*self.link_hosts, *(urlsplit(url).hostname or "" for url in polled if url)]
        ) - {""}
