"""Rewriting a root's code to match what is running."""

from collections.abc import Iterator, Mapping
from functools import partial

from driftgate_adapters.backends.terraform import blocks, hcl, schema, secrets
from driftgate_adapters.backends.terraform.changes import action_of
from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terraform.program import Program
from driftgate_adapters.backends.terraform.schema import Schema
from driftgate_adapters.backends.terraform.tracing import drafts, inputs, places, resources, tasks
from driftgate_adapters.backends.terraform.tracing.code import Code
from driftgate_adapters.backends.terraform.tracing.drafts import Candidate, Drafter, where_edited
from driftgate_adapters.backends.terraform.values import takes_a_secrets_place
from driftgate_adapters.editing import text
from driftgate_adapters.editing.text import CannotRewrite
from driftgate_adapters.files import in_thread
from driftgate_adapters.git.program import Git
from driftgate_core.errors import BackendError
from driftgate_core.model.patch import Rewrite
from driftgate_core.model.plan import Action

_SOURCES = (".tf", ".tofu")
_LARGEST_CONTENT = 2**16
_NOT_IN_CODE = "delete_because_no_resource_config"
# The name of a file, and the text of a block that it once had.
_OldBlock = tuple[str, str]


class _Drafters:
    def __init__(
        self,
        program: Program,
        schemas: Mapping[str, Schema],
        history: Mapping[str, _OldBlock | None],
        drifted: tasks.Along,
    ) -> None:
        self._program, self._schemas = program, schemas
        self._history, self._drifted = history, drifted

    def _schema(self, entry: Json) -> Json:
        return self._schemas.get(entry["type"], Schema({})).block

    def accept(self, shown: str, entry: Json | None, code: Code) -> Iterator[Candidate]:
        if entry is None:
            raise CannotRewrite("it isn't a resource, and only an apply records it")
        if entry.get("deposed") or entry.get("action_reason") == "replace_because_tainted":
            raise CannotRewrite(
                "an earlier apply left it half done, and no change to the code can fix that"
            )
        if _was_removed_from_root(entry):
            yield self._restore(entry, code)
            return
        action, address = action_of(entry), entry["address"]
        live, wanted = secrets.sides(entry["change"])
        summary, expected = (
            "takes the live values, in {}. The next apply records them in the state.",
            {},
        )
        if action is Action.CREATE and (content := self._edited_file(entry)) is not None:
            live, expected = {**wanted, "content": content}, {shown: Action.CREATE}
            summary = "takes the file's content, in {}. One more fix records it."
        elif action is Action.CREATE:
            summary = "is removed from {}. The next apply drops whatever the state has of it."
            for edited in resources.without(code, address):
                yield Candidate(edited, summary.format(where_edited(code, edited)))
            return
        elif action not in (Action.UPDATE, Action.REPLACE):
            where = places.declaration(code, address)[0].node.where
            raise CannotRewrite(f"the code asks for this {action}. See {where}")
        for name, value in live.items():
            if takes_a_secrets_place(value, wanted.get(name), self._program.redactor):
                raise CannotRewrite(
                    f"its {name} differs where the code has a secret, and no secret goes in a patch"
                )
        schema = self._schema(entry)
        found = resources.with_values(code, address, live, wanted, schema, drifted=self._drifted)
        for edited in found:
            is_doubtful = tasks.disturbs(code, edited, {**self._drifted, address: None})
            where = where_edited(code, edited)
            yield Candidate(edited, summary.format(where), expected, is_doubtful)

    def _edited_file(self, entry: Json) -> str | None:
        """Return a local file's edited content. The local provider reports such a file as gone."""
        after = entry["change"]["after"]
        if not entry["type"].startswith("local_") or not isinstance(after.get("filename"), str):
            return None
        path = self._program.root / after["filename"]
        if not path.is_file():
            return None
        content = text.read(path) if path.stat().st_size <= _LARGEST_CONTENT else None
        if (
            content is None
            or entry["type"] != "local_file"
            or self._program.redactor.reveals(content)
        ):
            raise CannotRewrite("the file was edited, and is too large or too secret for a patch")
        if after.get("content") in (None, content):
            raise CannotRewrite(
                "the file isn't gone, and its content isn't what differs from the code"
            )
        return content

    def _restore(self, entry: Json, code: Code) -> Candidate:
        labels = entry["type"], entry["name"]
        if found := self._history[entry["address"]]:
            (name, block), source = found, "git's history"
        elif "index" in entry:
            raise CannotRewrite("it came from a loop, and git's history doesn't have its block")
        else:
            name, head = code.root.main_file, 'resource "{}" "{}"'.format(*labels)
            values = secrets.sides(entry["change"])[0]
            block, source = blocks.new_block(head, values, self._schema(entry)), "the state"
        # Another instance of the same loop may have restored it.
        is_restored = labels in code.root.declared("resource")
        return Candidate(
            code if is_restored else code.appended(name, block),
            f"is restored to {name} from {source}. It stays in the state, and isn't destroyed.",
        )


def _was_removed_from_root(entry: Json) -> bool:
    return entry.get("action_reason") == _NOT_IN_CODE and not entry.get("module_address")


async def _from_history(program: Program, labels: list[str]) -> _OldBlock | None:
    """Return the file that last had the block in git, and the block's text with comments."""
    pattern = "resource[ \t]+" + "[ \t]+".join(f'"?{label}"?' for label in labels[1:]) + "[ \t]*[{]"
    try:
        git = Git(program.env, program.redactor, program.settings.timeout)
        logged = await git.run(
            "log", "-5", "--format=%H", f"-G{pattern}", "--", ".", cwd=program.root
        )
    except BackendError:
        return None
    for commit in ("HEAD", *(f"{each}^" for each in logged.split())):
        search = ("grep", "-lzE", "--max-depth=0", "--no-full-name", pattern, commit)
        for found in (await git.attempt(*search, cwd=program.root)).stdout.split("\0"):
            if (name := found.partition(":")[2]).endswith(_SOURCES):
                old = await git.run("show", f"{commit}:./{name}", cwd=program.root)
                for block in hcl.parse(name, old).blocks(*labels):
                    return name, old[slice(*blocks.with_comments(block))].rstrip()
    return None


async def rewrite(
    program: Program, entries: Mapping[str, Json | None], more: Mapping[str, Drafter] | None = None
) -> Rewrite:
    """Rewrite the code for these addresses, and for those that `more` has a drafter for.

    `entries` has the plan's entry for each, or None for one that isn't a resource.
    """
    planned = [entry for entry in entries.values() if entry]
    schemas = await schema.load(program, {entry["type"] for entry in planned})
    history = {
        entry["address"]: await _from_history(program, ["resource", entry["type"], entry["name"]])
        for entry in filter(_was_removed_from_root, planned)
    }
    live = {entry["address"]: secrets.sides(entry["change"])[0] or {} for entry in planned}
    own = _Drafters(program, schemas, history, live)
    drafters: dict[str, Drafter] = {
        shown: partial(own.accept, shown, entry) for shown, entry in entries.items()
    }
    for shown, drafter in (more or {}).items():
        drafters[shown] = drafts.both(drafters[shown], drafter) if entries.get(shown) else drafter
    code = await in_thread(inputs.code_of, program)
    return await in_thread(drafts.rewrite, code, drafters, program.redactor)
