"""Bringing a root's code in line with what is running."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from driftgate_adapters.backends.terraform import blocks, hcl, schema, secrets
from driftgate_adapters.backends.terraform.changes import action_of
from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terraform.hcl import Piece
from driftgate_adapters.backends.terraform.program import Program
from driftgate_adapters.backends.terraform.schema import Schema
from driftgate_adapters.editing import text
from driftgate_adapters.editing.text import CannotRewrite, Splice
from driftgate_adapters.files import off_the_loop
from driftgate_adapters.git.program import Git
from driftgate_core.errors import BackendError
from driftgate_core.model.patch import Rewrite
from driftgate_core.model.plan import Action
from driftgate_core.text import one_line

_SOURCES = (".tf", ".tofu")
_LARGEST_CONTENT = 2**16


def _sources(root: Path) -> dict[str, Piece]:
    paths = sorted(it for it in root.glob("[!.]*") if it.suffix in _SOURCES and it.is_file())
    return {path.name: hcl.parse(path.name, text.read(path)) for path in paths}


class _Rewriter:
    def __init__(
        self, program: Program, files: dict[str, Piece], schemas: Mapping[str, Schema]
    ) -> None:
        self._program, self._files, self._schemas = program, files, schemas
        self._splices: defaultdict[str, list[Splice]] = defaultdict(list)
        self._restored: dict[str, str] = {}

    def _block(self, *labels: str) -> Piece | None:
        """An override file's has the last word."""
        found = [each for file in self._files.values() for each in file.blocks(*labels)]
        return max(found, key=lambda it: "override." in it.name, default=None)

    def _schema(self, entry: Json) -> Json:
        return self._schemas.get(entry["type"], Schema({})).block

    async def take_in(self, entry: Json) -> str:
        if module := entry.get("module_address"):
            call = self._block("module", re.split(r"[.\[]", module)[1])
            where = f" It is called at {call.where}" if call else ""
            raise CannotRewrite(f"it is inside a module, which others may share.{where}")
        action, block = action_of(entry), self._block("resource", entry["type"], entry["name"])
        for loop in (
            it
            for name, it in (block.entries if block else {}).items()
            if name in ("count", "for_each")
        ):
            raise CannotRewrite(f"it comes from a loop, at {loop.where}")
        if entry.get("deposed") or entry.get("action_reason") == "replace_because_tainted":
            raise CannotRewrite(
                "an earlier apply left it half done, which no change to the code mends"
            )
        if entry.get("action_reason") == "delete_because_no_resource_config":
            return await self._restore(entry)
        if block is None:
            raise CannotRewrite("no .tf file of the root has its block")
        live, wanted = secrets.sides(entry["change"])
        said = f"takes the live values, in {block.where}. The next apply records them in the state."
        if action is Action.CREATE and (content := self._edited_file(entry)) is not None:
            live = {**wanted, "content": content}
            said = f"takes the file's content, in {block.where}. One more fix records it."
        elif action is Action.CREATE:
            self._splices[block.name].append(blocks.removal(block))
            return (
                f"is removed from {block.where}. The next apply drops whatever the state has of it."
            )
        elif action not in (Action.UPDATE, Action.REPLACE):
            raise CannotRewrite(f"the code asks for this {action}. See {block.where}")
        self._splices[block.name] += blocks.edits(block, live, wanted, self._schema(entry))
        return said

    def _edited_file(self, entry: Json) -> str | None:
        """The local provider calls an edited file gone."""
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
        """The file that last had the block, and its text there, comments and all."""
        program = self._program
        pattern = "resource[ \t]+" + "[ \t]+".join(f'"?{it}"?' for it in labels[1:]) + "[ \t]*[{]"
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
        if (same := ".".join(labels[1:])) in self._restored:
            return self._restored[same]
        if found := await self._from_history(labels):
            (name, block), source = found, "git's history"
        elif "index" in entry:
            raise CannotRewrite("it came from a loop, and git's history doesn't have its block")
        else:
            name = "main.tf" if "main.tf" in self._files else min(self._files, default="main.tf")
            head, values = (
                'resource "{}" "{}"'.format(*labels[1:]),
                secrets.sides(entry["change"])[0],
            )
            block, source = blocks.new_block(head, values, self._schema(entry)), "the state"
        old = self._files[name].source if name in self._files else ""
        gap = "\n" * (bool(old.strip() or self._splices[name]) + bool(old and old[-1] != "\n"))
        self._splices[name].append((len(old), len(old), f"{gap}{block}\n"))
        self._restored[same] = (
            f"is restored to {name} from {source}. It stays in the state, and isn't destroyed."
        )
        return self._restored[same]

    def files(self) -> dict[Path, str]:
        old = {name: file.source for name, file in self._files.items()}
        edited = ((name, splices) for name, splices in self._splices.items() if splices)
        return {
            self._program.root / name: text.spliced(old.get(name, ""), it) for name, it in edited
        }


async def rewrite(program: Program, entries: Mapping[str, Json | None]) -> Rewrite:
    """`entries` has the plan's entry for each address that is a resource's."""
    schemas = await schema.load(program, {it["type"] for it in entries.values() if it})
    rewriter = _Rewriter(program, await off_the_loop(_sources, program.root), schemas)
    done, left = {}, {}
    for address, entry in entries.items():
        try:
            if entry is None:
                raise CannotRewrite("it isn't a resource, and only an apply records it")
            done[address] = await rewriter.take_in(entry)
        except CannotRewrite as why:
            left[address] = one_line(program.redactor.text(str(why)))
    return Rewrite(rewriter.files(), done, left, program.redactor)
