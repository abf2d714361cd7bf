"""Letting every process hide the secrets that only one of them has, or had for a moment."""

from driftgate_core.digest import Digester
from driftgate_core.model.memo import Memo
from driftgate_core.ports.store import Store
from driftgate_core.redaction import Redactor
from driftgate_core.workflows.runtime.context import Context

# No target can have a space in its name.
_NAME = "hashes of secrets"
# A secret that has been replaced may still be valid, and replicas may have different ones.
_VERSIONS_KEPT = 3


async def publish(store: Store, digest: Digester, source: str, redactor: Redactor) -> None:
    """Store keyed hashes of what the redactor has learnt."""
    current = [list(each) for each in redactor.for_others(digest)]
    async with store.read() as reader:
        memo = (await reader.memos.of_target(_NAME)).get(source)
    versions = memo.data["versions"] if memo else []
    if current and current not in versions:
        async with store.write() as tx:
            kept = Memo({"versions": [current, *versions][:_VERSIONS_KEPT]})
            await tx.memos.save(_NAME, {source: kept})


async def redactor_for(ctx: Context) -> Redactor:
    """Return a redactor that knows every process's secrets, for alerts, reasons and the like."""
    async with ctx.store.read() as reader:
        memos = (await reader.memos.of_target(_NAME)).values()
    known = (each for memo in memos for version in memo.data["versions"] for each in version)
    return ctx.redactor.with_others(ctx.sign, known)
