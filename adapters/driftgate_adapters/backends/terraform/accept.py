"""Rewriting a root's code to match what is running."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from driftgate_adapters.backends.terraform import blocks, hcl, schema, secrets
from driftgate_adapters.backends.terraform.changes import action_of
from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terraform.hcl import Node
from driftgate_adapters.backends.terraform.program import Program
from driftgate_adapters.backends.terraform.schema import Schema
from driftgate_adapters.editing import text
from driftgate_adapters.editing.text import CannotRewrite, Splice
from driftgate_adapters.files import in_thread
from driftgate_adapters.git.program import Git
from driftgate_core.errors import BackendError
from driftgate_core.model.patch import Rewrite
from driftgate_core.model.plan import Action
from driftgate_core.text import one_line

_SOURCES = (".tf", ".tofu")
_LARGEST_CONTENT = 2**16


def _sources(root: Path) -> dict[str, Node]:
    paths = sorted(
        path for path in root.glob("[!.]*") if path.suffix in _SOURCES and path.is_file()
    )
    return {path.name: hcl.parse(path.name, text.read(path)) for path in paths}


class _Rewriter:
    def __init__(
        self, program: Program, files: dict[str, Node], schemas: Mapping[str, Schema]
    ) -> None:
        self._program, self._files, self._schemas = program, files, schemas
        self._splices: defaultdict[str, list[Splice]] = defaultdict(list)
        self._restored: dict[str, str] = {}

    def _block(self, *labels: str) -> Node | None:
        """Return the block with these labels. One in an override file wins."""
        found = [each for file in self._files.values() for each in file.blocks(*labels)]
        return max(found, key=lambda block: "override." in block.name, default=None)

    def _schema(self, entry: Json) -> Json:
        return self._schemas.get(entry["type"], Schema({})).block

    async def accept(self, entry: Json) -> str:
        if module := entry.get("module_address"):
            call = self._block("module", re.split(r"[.\[]", module)[1])
            where = f" It is called at {call.where}" if call else ""
            raise CannotRewrite(f"it is inside a module, which others may share.{where}")
        action, block = action_of(entry), self._block("resource", entry["type"], entry["name"])
        for name, argument in (block.entries if block else {}).items():
            if name in ("count", "for_each"):
                raise CannotRewrite(f"it comes from a loop, at {argument.where}")
        if entry.get("deposed") or entry.get("action_reason") == "replace_because_tainted":
            raise CannotRewrite(
                "an earlier apply left it half done, and no change to the code can fix that"
            )
        if entry.get("action_reason") == "delete_because_no_resource_config":
            return await self._restore(entry)
        if block is None:
            raise CannotRewrite("no .tf file of the root has its block")
        live, wanted = secrets.sides(entry["change"])
        summary = (
            f"takes the live values, in {block.where}. The next apply records them in the state."
        )
        if action is Action.CREATE and (content := self._edited_file(entry)) is not None:
            live = {**wanted, "content": content}
            summary = f"takes the file's content, in {block.where}. One more fix records it."
        elif action is Action.CREATE:
            self._splices[block.name].append(blocks.removal(block))
            return (
                f"is removed from {block.where}. The next apply drops whatever the state has of it."
            )
        elif action not in (Action.UPDATE, Action.REPLACE):
            raise CannotRewrite(f"the code asks for this {action}. See {block.where}")
        self._splices[block.name] += blocks.edits(block, live, wanted, self._schema(entry))
        return summary

    def _edited_file(self, entry: Json) -> str | None:
        """Return a local file's edited content. The local provider reports such a file as gone."""
        after = entry["change"]["after"]
        if not entry["type"].startswith("local_") or not isinstance(after.get("filename"), str):
            return None
        path = self._program.root / after["filename"]
        if not path.is_file():
            return None
        content = text.read(path) if path.stat().st_size <= _LARGEST_CONTENT else None
        if content is None or entry["type"] != "local_file" or self._is_secret(content):
            raise CannotRewrite("the file was edited, and is too large or too secret for a patch")
        if after.get("content") in (None, content):
            raise CannotRewrite(
                "the file isn't gone, and its content isn't what differs from the code"
            )
        return content

    def _is_secret(self, content: str) -> bool:
        return self._program.redactor.reveals(content)

    async def _from_history(self, labels: list[str]) -> tuple[str, str] | None:
        """Return the file that last had the block in git, and the block's text with comments."""
        program = self._program
        pattern = (
            "resource[ \t]+" + "[ \t]+".join(f'"?{label}"?' for label in labels[1:]) + "[ \t]*[{]"
        )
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

    async def _restore(self, entry: Json) -> str:
        labels = ["resource", entry["type"], entry["name"]]
        if (address := ".".join(labels[1:])) in self._restored:
            return self._restored[address]
        if found := await self._from_history(labels):
            (name, block), source = found, "git's history"
        elif "index" in entry:
            raise CannotRewrite("it came from a loop, and git's history doesn't have its block")
        else:
            name = "main.tf" if "main.tf" in self._files else min(self._files, default="main.tf")
            head = 'resource "{}" "{}"'.format(*labels[1:])
            values = secrets.sides(entry["change"])[0]
            block, source = blocks.new_block(head, values, self._schema(entry)), "the state"
        old = self._files[name].source if name in self._files else ""
        line_end = "\n" if old and not old.endswith("\n") else ""
        blank_line = "\n" if old.strip() or self._splices[name] else ""
        self._splices[name].append((len(old), len(old), f"{line_end}{blank_line}{block}\n"))
        self._restored[address] = (
            f"is restored to {name} from {source}. It stays in the state, and isn't destroyed."
        )
        return self._restored[address]

    def files(self) -> dict[Path, str]:
        old = {name: file.source for name, file in self._files.items()}
        return {
            self._program.root / name: text.spliced(old.get(name, ""), splices)
            for name, splices in self._splices.items()
            if splices
        }


async def rewrite(program: Program, entries: Mapping[str, Json | None]) -> Rewrite:
    """Rewrite the code for these addresses.

    `entries` has the plan's entry for each, or None for one that isn't a resource.
    """
    schemas = await schema.load(program, {entry["type"] for entry in entries.values() if entry})
    rewriter = _Rewriter(program, await in_thread(_sources, program.root), schemas)
    done, refused = {}, {}
    for address, entry in entries.items():
        try:
            if entry is None:
                raise CannotRewrite("it isn't a resource, and only an apply records it")
            done[address] = await rewriter.accept(entry)
        except CannotRewrite as error:
            refused[address] = one_line(program.redactor.text(str(error)))
    return Rewrite(rewriter.files(), done, refused, program.redactor)
