"""Accepting additions: reading what their code needs, and drafting it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from driftgate_adapters.backends.terraform import accept
from driftgate_adapters.backends.terraform.added import Added, Addition
from driftgate_adapters.backends.terraform.additions import lookups, parts
from driftgate_adapters.backends.terraform.additions.drafting import Declarable, Declarer
from driftgate_adapters.backends.terraform.additions.lookups import References
from driftgate_adapters.backends.terraform.additions.parts import Forms
from driftgate_adapters.backends.terraform.detector import Root
from driftgate_adapters.backends.terraform.program import Program
from driftgate_adapters.backends.terraform.resources import Resource
from driftgate_adapters.backends.terraform.saved_plan import SavedPlan
from driftgate_adapters.backends.terraform.scratch import ScratchPlanError
from driftgate_adapters.backends.terraform.tracing.drafts import Drafter
from driftgate_adapters.backends.terraform.values import is_public
from driftgate_adapters.editing.text import CannotRewrite
from driftgate_core.model.patch import Rewrite
from driftgate_core.redaction import Redactor


def declarable(root: Root, parent: Resource, addition: Addition) -> Declarable:
    name = addition.attribute
    is_inline = name in parent.expressions or name in root.source.declaration(parent).dynamic
    entries = parts.of(parent, addition, root.schemas.get(addition.child_type))
    return Declarable(addition, entries, is_inline)


async def _completed(root: Root, parent: Resource, entries: Sequence[Forms]) -> list[Forms]:
    """Return the entries with what only the cloud knows of them."""
    completed = []
    with_ids = iter(await lookups.with_rule_ids(root.scratch, parent, [e[0] for e in entries]))
    for forms in entries:
        first = next(with_ids)
        if first.unread:
            first = await lookups.with_unread(root.scratch, parent, first, root.schemas[first.type])
        completed.append((first, *forms[1:]))
    return completed


async def _read(root: Root, parent: Resource, addition: Addition, redactor: Redactor) -> Declarable:
    name, found = addition.attribute, declarable(root, parent, addition)
    if root.source.declaration(parent).ignores(name):
        raise CannotRewrite(f"its code ignores changes to {name}. Dismiss the finding instead")
    try:
        entries = await _completed(root, parent, found.entries)
    except ScratchPlanError as error:
        raise CannotRewrite(f"what was added to its {name} can't be read: {error}") from None
    values = [parent.masked({name: addition.value}), *(forms[0].arguments for forms in entries)]
    if not is_public(values, redactor):
        raise CannotRewrite(f"its {name} has a secret, and no secret goes in a patch")
    return Declarable(addition, entries, found.is_inline)


async def _drafters(
    root: Root,
    resources: Sequence[Resource],
    added: Sequence[Added],
    redactor: Redactor,
) -> tuple[dict[str, Drafter], Mapping[str, str]]:
    """Return a drafter for each resource's additions, and why the others have none."""
    read, left = [], {}
    for parent, additions in ((each.parent, each.additions) for each in added):
        try:
            read.append((parent, [await _read(root, parent, each, redactor) for each in additions]))
        except CannotRewrite as error:
            left[parent.address] = str(error)
    if not read:
        return {}, left
    references = await References.find(root.scratch, resources)
    declarer = Declarer(resources, root.schemas, references, exist=True)
    return {
        parent.address: partial(declarer.candidates, parent, each) for parent, each in read
    }, left


async def rewrite(program: Program, saved: SavedPlan, addresses: Sequence[str]) -> Rewrite:
    """Rewrite the code for these addresses: for what their plan shows, and for their additions."""
    entries = saved.parsed.entries if saved.parsed else {}
    drafters: Mapping[str, Drafter] = {}
    left: Mapping[str, str] = {}
    if edits := saved.hand_edits:
        added = [each for address, each in edits.found().items() if address in addresses]
        drafters, left = await _drafters(edits.root, edits.whole.resources, added, program.redactor)
    asked = {address: entries.get(address) for address in addresses if address not in left}
    rewritten = await accept.rewrite(program, asked, drafters)
    return replace(rewritten, left={**rewritten.left, **left})
