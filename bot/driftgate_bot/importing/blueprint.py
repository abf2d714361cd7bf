"""Turns a Render blueprint into a stack. Every key that isn't read becomes a gap."""

import re
from pathlib import Path
from typing import Any

from driftgate_bot.importing import document
from driftgate_bot.importing.document import Invalid
from driftgate_bot.importing.fields import Fields
from driftgate_bot.importing.left_out import left_out
from driftgate_bot.importing.model import Database, Gap, KeyValue, ResourceKind, Stack
from driftgate_bot.importing.resources import Resources
from driftgate_bot.importing.secrecy import Secrecy
from driftgate_bot.importing.services import ServiceReader
from driftgate_bot.importing.variables import Variables
from driftgate_core.errors import Code, Refusal
from driftgate_core.text import one_line


def _accept_closed(fields: Fields) -> None:
    """An empty allow list lets nobody in from outside, and neither does the host."""
    if fields.peek("ipAllowList") == []:
        fields.take("ipAllowList")


def _database(fields: Fields) -> Database:
    _accept_closed(fields)
    version = fields.number("postgresMajorVersion")
    return Database(
        fields.subject,
        fields.text("databaseName"),
        fields.text("user"),
        str(version) if version else None,
    )


def _key_value(fields: Fields) -> KeyValue:
    _accept_closed(fields)
    # The API writes allkeys_lru.
    policy = (fields.text("maxmemoryPolicy") or "").lower().replace("_", "-")
    if not re.fullmatch(r"[a-z-]*", policy):
        raise Invalid(f"{fields.path('maxmemoryPolicy')} must be a policy such as allkeys-lru.")
    return KeyValue(fields.subject, policy or None)


def _stack(root: Fields, secrecy: Secrecy) -> Stack:
    gaps: list[Gap] = []
    # The version of the blueprint format, of which there is one.
    root.take("version")
    resources = Resources(root, gaps)
    variables = Variables(resources, secrecy, gaps)
    services = tuple(
        ServiceReader(service.fields, variables.of(service), secrecy, gaps).read()
        for service in resources.of(ResourceKind.SERVICE)
    )
    databases = tuple(_database(each.fields) for each in resources.of(ResourceKind.DATABASE))
    key_values = tuple(_key_value(each.fields) for each in resources.of(ResourceKind.KEY_VALUE))
    if not (services or databases or key_values):
        reasons = "".join(f" {gap.subject}: {gap.detail}" for gap in gaps[:3])
        raise Invalid(f"it has no service or database to import.{reasons}")
    gaps += [left_out(subject, key) for subject, key in root.unread()]
    redacted = (
        Gap(gap.category, secrecy.redacted(gap.subject), secrecy.redacted(gap.detail))
        for gap in dict.fromkeys(gaps)
    )
    return Stack(services, databases, key_values, tuple(redacted))


def _refusal(source: object, problem: str) -> Refusal:
    return Refusal(Code.CONFIG, one_line(f"Can't import {source}: {problem}"))


def to_stack(content: Any, source: str, secrecy: Secrecy) -> Stack:
    try:
        return _stack(Fields(content, ""), secrecy)
    except Invalid as error:
        raise _refusal(source, secrecy.redacted(str(error))) from None


def read_blueprint(path: Path) -> Stack:
    try:
        content = document.load(path)
    except Invalid as error:
        raise _refusal(path, str(error)) from None
    return to_stack(content, str(path), Secrecy(content))
