"""Putting a run's files and accounts into its plan's digest."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from driftgate_adapters.backends._shared.inputs import tree
from driftgate_adapters.backends._shared.inputs.accounts import Accounts, clouds_of
from driftgate_adapters.backends._shared.inputs.tree import Code, Tree
from driftgate_adapters.backends._shared.settings import Provisions, TargetSettings
from driftgate_adapters.files import in_thread
from driftgate_core.digest import Digester
from driftgate_core.errors import BackendError
from driftgate_core.model.plan import Plan
from driftgate_core.text import one_line, some

T = TypeVar("T")
_MOST_NAMES = 100


async def read_tree(code: Code, provisions: Provisions, accounts: Accounts) -> Tree:
    def read() -> Tree:
        whole = replace(code, left_out=(*code.left_out, *accounts.credential_files()))
        return tree.read(whole, provisions.folder, provisions.not_code)

    return await in_thread(read)


def clouds_of_target(target: TargetSettings, provisions: Provisions) -> set[str]:
    """Return the clouds that the target's own variables are for."""
    return clouds_of((*target.env, *target.env_from, *provisions.fetched))


async def around(
    look: Callable[[], Awaitable[T]], read: Callable[[], Awaitable[Tree]]
) -> tuple[T, Tree, set[str]]:
    """Run `look`, and return its result, the files after it, and the names of those it writes.

    A file that changes meanwhile was either edited just then or written by `look` itself. A second
    run tells which.
    """
    before = await read()
    for _ in range(2):
        result, after = await look(), await read()
        if not (written := after.edited_since(before)):
            break
        before = after
    return result, after, written


def _grouped(hashes: Mapping[str, str]) -> dict[str, list[tuple[str, str]]]:
    """Group the hashes by file or, if that would be too many to store, by folder."""
    for depth in range(max((name.count("/") for name in hashes), default=0) + 1, 0, -1):
        groups = defaultdict(list)
        for name in sorted(hashes):
            *start, last = name.split("/", depth)
            groups[f"{'/'.join(start)}/" if len(start) == depth else name].append(
                (last, hashes[name])
            )
        if len(groups) <= _MOST_NAMES:
            return groups
    return {"the code's files": sorted(hashes.items())}


@dataclass(frozen=True)
class DigestInputs:
    """The files and accounts that a plan's digest covers."""

    tree: Tree = field(default_factory=Tree)
    accounts: Mapping[str, Any] = field(default_factory=dict)
    # The files that planning rewrites every time. Only their names count.
    written: Collection[str] = ()
    # The files whose effect the plan itself covers.
    in_the_plan: Collection[str] = ()

    def hashes(self) -> dict[str, str]:
        return {
            name: "" if name in self.written else file.hash
            for name, file in self.tree.files.items()
        }

    def added_to(self, plan: Plan, digest: Digester) -> Plan:
        if pointers := [
            name for name, file in self.tree.files.items() if file.content.is_lfs_pointer
        ]:
            raise BackendError(
                f"The code has only Git LFS's pointer for {one_line(some(sorted(pointers), 3))}. "
                "Run “git lfs pull” there, or list what no step reads under not_code."
            )
        hashes = self.hashes()
        counted = {
            name: file_hash for name, file_hash in hashes.items() if name not in self.in_the_plan
        }
        inputs = {**_grouped(hashes), **self.accounts}
        return replace(
            plan,
            digest=digest(plan.digest, counted, dict(self.accounts)),
            inputs={one_line(name): digest(facts)[:8] for name, facts in inputs.items()},
        )
