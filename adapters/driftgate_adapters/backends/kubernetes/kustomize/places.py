"""The places in an overlay where a person would write a field's value, best first."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from driftgate_adapters.backends.kubernetes import edits
from driftgate_adapters.backends.kubernetes.edits import Edit
from driftgate_adapters.backends.kubernetes.kustomize import fields, patches, sources
from driftgate_adapters.backends.kubernetes.objects import Json, dig, name_of
from driftgate_adapters.backends.kubernetes.render_search import NAME_HASH, Candidate, Change
from driftgate_adapters.editing import yaml_text
from driftgate_adapters.editing.drafts import Drafts, Mutation, mutated, values_in

_PATCH_KEYS = ("patchesStrategicMerge", "patches", "patchesJson6902")


@dataclass(frozen=True)
class _Document:
    """A patch or a resource, in a file of its own or as text in a kustomization."""

    file: Path
    number: int
    value: Any
    # For one in a kustomization: the key of its list, and its index there.
    inline: tuple[str, int] | None = None

    def changed(self, mutate: Mutation) -> Change:
        if self.inline is None:
            return lambda drafts: drafts.with_change(self.file, mutate, self.number)
        key, index = self.inline

        def in_text(kustomization: Json) -> None:
            entry = kustomization[key][index]
            owner, name = (
                (entry, "patch") if isinstance(entry, dict) else (kustomization[key], index)
            )
            owner[name] = mutated(owner[name], self.number, mutate)

        return lambda drafts: drafts.with_change(self.file, in_text)


def _may_be_about(item: Json, document: Any, target: Json | None) -> bool:
    """Whether a patch or a resource may be for this object. Prefixes hide its exact name."""
    if target:
        name = str(target.get("name", ""))
        is_named = name in name_of(item) or bool(re.search(r"[*+|(\[\\]", name))
        return is_named and target.get("kind", item["kind"]) == item["kind"]
    return dig(document, "kind") == item["kind"] and name_of(document) in name_of(item)


def _documents(drafts: Drafts, file: Path, keys: Sequence[str], item: Json) -> Iterator[_Document]:
    kustomization = drafts.mapping(file)
    for key in keys:
        for index, entry in enumerate(kustomization.get(key) or ()):
            is_text = isinstance(entry, str) and "\n" in entry
            if inline := entry if is_text else dig(entry, "patch"):
                path, values = file, values_in(inline)
            else:
                path = sources.named(file.parent, str(dig(entry, "path") or entry))
                values = sources.documents(drafts, path)
            for number, value in enumerate(values):
                if value and _may_be_about(item, value, dig(entry, "target")):
                    yield _Document(path, number, value, (key, index) if inline else None)


class Overlay:
    def __init__(self, top: Path) -> None:
        self._kustomizations = sources.own_kustomizations(top)
        self._main = self._kustomizations[0]

    def candidates(self, drafts: Drafts, item: Json, edit: Edit) -> Iterator[Candidate]:
        return map(Candidate, self._changes(drafts, item, edit))

    def _changes(self, drafts: Drafts, item: Json, edit: Edit) -> Iterator[Change]:
        own = [
            document
            for file in self._kustomizations
            for document in reversed(list(_documents(drafts, file, _PATCH_KEYS, item)))
        ]
        merges = [document for document in own if isinstance(document.value, dict)]
        take_live = partial(patches.take_live, edit=edit)
        for file in self._kustomizations:
            yield from fields.existing(drafts, file, item, edit)
        for document in own:
            yield from self._where_set(document, item, edit)
        for file in self._kustomizations:
            resources = _documents(drafts, file, ["resources"], item)
            yield from (document.changed(take_live) for document in resources)
        name = self._name_before_affixes(drafts, item)
        yield from fields.added(self._main, item, name, edit)
        # A patch that sets others like it, such as the other variables of a container.
        for document in merges:
            is_entry = len(edit.path) > 1 and isinstance(edit.path[-2], str)
            if (
                is_entry
                and edit.path[-2] != "spec"
                and edits.value_at(document.value, edit.path[:-1])
            ):
                yield document.changed(partial(patches.override, edit=edit))
        yield from self._new_patches(item, name, edit)

    def _where_set(self, document: _Document, item: Json, edit: Edit) -> Iterator[Change]:
        if isinstance(document.value, list):
            for index, depth in patches.operations_setting(document.value, item, edit):
                yield document.changed(
                    partial(patches.change_operation, index=index, depth=depth, edit=edit)
                )
        elif edits.value_at(document.value, edit.path) is not None:
            yield document.changed(partial(patches.take_live, edit=edit))
            yield document.changed(partial(patches.override, edit=edit))

    def _name_before_affixes(self, drafts: Drafts, item: Json) -> str:
        kustomization, name = drafts.mapping(self._main), name_of(item)
        if item["kind"] == "ConfigMap":
            name = NAME_HASH.sub("", name)
        name = name.removeprefix(str(kustomization.get("namePrefix") or ""))
        return name.removesuffix(str(kustomization.get("nameSuffix") or ""))

    def _new_patches(self, item: Json, name: str, edit: Edit) -> Iterator[Change]:
        """Yield a merge patch, then a JSON patch, which keeps the order of any list."""
        head = {"apiVersion": item["apiVersion"], "kind": item["kind"], "metadata": {"name": name}}
        operations = patches.operations_for(item, edit)
        target = {"kind": item["kind"], "name": name}
        kind = f"-{item['kind'].lower()}"
        stem = re.sub(r"[^\w.-]", "-", f"{name.removesuffix(kind)}{kind}")

        def merge(content: str) -> str:
            return mutated(content or yaml_text.dump(head), 0, partial(patches.override, edit=edit))

        def append(content: str) -> str:
            if not content:
                return yaml_text.dump(operations)
            return mutated(content, 0, lambda old: old.extend(operations))

        targets = {stem: target}
        if namespace := dig(item, "metadata", "namespace"):
            targets[f"{namespace}-{stem}"] = {**target, "namespace": namespace}
        for start, selector in targets.items():
            for ending, write in (("patch", merge), ("json-patch", append)):
                yield partial(self._with_patch, f"{start}-{ending}", selector, write)

    def _with_patch(
        self, stem: str, target: Json, write: Callable[[str], str], drafts: Drafts
    ) -> Drafts:
        """Write to the patch of this name and target, and list it if it is new."""
        listed = drafts.mapping(self._main).get("patches") or []
        for number in count(1):
            name = f"{stem}-{number}.yaml" if number > 1 else f"{stem}.yaml"
            entry, path = {"path": name, "target": target}, self._main.with_name(name)
            if entry in listed or not drafts.exists(path):
                break
        content = write(drafts.read(path))
        if entry not in listed:
            drafts = drafts.with_change(self._main, partial(fields.append, "patches", entry))
            content = (
                content.replace("\n", "\r\n") if "\r\n" in drafts.read(self._main) else content
            )
        return drafts.with_text(path, content)
