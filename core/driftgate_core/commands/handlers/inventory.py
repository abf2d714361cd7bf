"""The `inventory` verb."""

import asyncio
from collections.abc import Iterator
from dataclasses import asdict

from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.places import WHERE
from driftgate_core.errors import BackendError, Code, Refusal
from driftgate_core.messages.message import (
    Block,
    Line,
    Message,
    Tone,
    bullets,
    code,
    first_of,
    line,
    strong,
    text,
    verbatim,
)
from driftgate_core.messages.reply import Reply
from driftgate_core.model.inventory import Host, Inventory
from driftgate_core.model.target import Target
from driftgate_core.text import clip, some
from driftgate_core.workflows.runtime.cancel_scope import CancelScope, Stopped
from driftgate_core.workflows.runtime.context import Context

_MOST_TARGETS, _MOST_HOSTS = 10, 20


@handler(WHERE)
async def handle(call: Call) -> Reply:
    targets = [each for each in call.chosen_targets("target") if each.has_hosts]
    if (word := call.value("target")) and not targets:
        raise Refusal(
            Code.NOT_FOUND,
            f"{clip(word, 80)} has no hosts. “inventory” alone shows those that have.",
        )
    if targets:
        await call.waiting(f"Looking at {some([each.name for each in targets])}…")
    found = await asyncio.gather(*(_inventory_of(call.ctx, each) for each in targets))
    pairs = list(zip(targets, found, strict=True))
    blocks = [
        block for pair in pairs[:_MOST_TARGETS] for block in _blocks(*pair, alone=len(pairs) == 1)
    ]
    if rest := pairs[_MOST_TARGETS:]:
        blocks.append(text(f"And {len(rest):,} more. ", code("inventory TARGET"), " shows one."))
    failed = any(
        inventory.error or any(host.error for host in inventory.hosts) for inventory in found
    )
    message = Message(
        "Inventory",
        tuple(blocks or [text("No target here has hosts.")]),
        Tone.ATTENTION if failed else Tone.PLAIN,
    )
    listed = [
        {
            "name": target.name,
            "kind": target.kind,
            "environment": target.environment,
            **asdict(inventory),
        }
        for target, inventory in pairs
    ]
    return Reply(message, {"targets": listed}, failed=failed)


async def _inventory_of(ctx: Context, target: Target) -> Inventory:
    scope = CancelScope(ctx.halt)
    try:
        async with ctx.scan_slots, scope.enter(ctx.tools[target.name].backend.session()) as session:
            return await scope.guard(session.inventory())
    except (BackendError, Refusal, Stopped) as error:
        return Inventory(error=str(error))


def _host(host: Host) -> Line:
    address = f" ({host.address})" if host.address != host.name else ""
    if host.error:
        return line(host.name, address, f": {clip(host.error, 200)}")
    return line(host.name, address, line(": ", code(host.release)) if host.release else ())


def _blocks(target: Target, found: Inventory, alone: bool) -> Iterator[Block]:
    mixed = len({host.commit for host in found.hosts if not host.error}) > 1
    yield text(strong(target.where), ": its hosts are on different commits" if mixed else "")
    retained = sorted({release for host in found.hosts for release in host.retained}, reverse=True)
    facts = {
        "Unit": found.unit,
        "Domains": some(found.domains),
        "Database": found.database,
        "Also retained": some(retained) if alone else "",
    }
    rows = [
        *first_of([*map(_host, found.hosts)], _MOST_HOSTS if alone else 5),
        *(line(f"{name}: ", code(value)) for name, value in facts.items() if value),
    ]
    if rows:
        yield bullets(rows)
    if found.error:
        yield verbatim(clip(found.error, 600))
