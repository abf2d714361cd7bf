"""Putting a live value into a kustomization's own fields: images, replicas, generators, labels."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from driftgate_adapters.backends.kubernetes.edits import Edit
from driftgate_adapters.backends.kubernetes.images import Image
from driftgate_adapters.backends.kubernetes.kustomize import sources
from driftgate_adapters.backends.kubernetes.objects import Json, dig, name_of
from driftgate_adapters.backends.kubernetes.render_search import NAME_HASH, Change
from driftgate_adapters.backends.kubernetes.scaling import REPLICAS
from driftgate_adapters.editing import text
from driftgate_adapters.editing.drafts import Drafts, Mutation

_GENERATORS = "configMapGenerator"


def append(key: str, entry: object, owner: Json) -> None:
    owner[key] = [*(owner.get(key) or ()), entry]


def _in(file: Path, mutate: Mutation) -> Change:
    return lambda drafts: drafts.with_change(file, mutate)


def _in_entry(file: Path, key: str, index: int, mutate: Mutation) -> Change:
    return _in(file, lambda kustomization: mutate(kustomization[key][index]))


def _is_image(edit: Edit) -> bool:
    return edit.path[-1] == "image" and all(isinstance(it, str) for it in (edit.before, edit.after))


def _data_key(item: Json, edit: Edit) -> str | None:
    is_data = item["kind"] == "ConfigMap" and edit.keys[0] == "data" and len(edit.keys) == 2
    return edit.keys[1] if is_data else None


def _set_image(edit: Edit, entry: Json) -> None:
    live, old = Image.of(edit.before), Image.of(edit.after)
    if live.repository != old.repository:
        entry["newName"] = live.repository
    if live[1:] != old[1:]:
        for key, value in (("newTag", live.tag), ("digest", live.digest)):
            if value:
                entry[key] = value
            else:
                entry.pop(key, None)


def _literal(key: str, value: str) -> str:
    # Kustomize takes one pair of quotes off a literal.
    return f'{key}="{value}"' if re.fullmatch(r"(?s)(['\"]).*\1", value) else f"{key}={value}"


def _set_literal(key: str, value: str | None, generator: Json) -> None:
    literals = generator.get("literals") or []
    old = [index for index, each in enumerate(literals) if each.startswith(f"{key}=")]
    start, end = (old[0], old[0] + 1) if old else (len(literals), len(literals))
    literals[start:end] = [] if value is None else [_literal(key, value)]
    if literals:
        generator["literals"] = literals
    else:
        generator.pop("literals", None)


def _with_variable(path: Path, key: str, value: str | None, drafts: Drafts) -> Drafts:
    content = drafts.read(path)
    line = re.search(rf"(?m)^{text.BOM}?[ \t]*({re.escape(key)}=)", content)
    if line is None:
        return drafts
    start = line.start(1)
    splice = (start, text.line_end(content, start), f"{key}={value}")
    if value is None:
        splice = (text.line_start(content, start), text.next_line(content, start), "")
    return drafts.with_text(path, text.spliced(content, [splice]))


def _in_generator(
    file: Path, index: int, generator: Json, key: str, value: str | None
) -> Iterator[Change]:
    for source in generator.get("files") or ():
        given, _, name = source.rpartition("=")
        if (given or Path(name).name) != key:
            continue
        if value is None:
            yield _in_entry(file, _GENERATORS, index, partial(_drop_file, source))
        else:
            yield partial(Drafts.with_text, path=sources.named(file.parent, name), content=value)
    for name in generator.get("envs") or ():
        yield partial(_with_variable, sources.named(file.parent, name), key, value)
    yield _in_entry(file, _GENERATORS, index, partial(_set_literal, key, value))


def _drop_file(source: str, generator: Json) -> None:
    generator["files"].remove(source)


def _set_pair(key: str, edit: Edit, owner: Json) -> None:
    pairs = owner[key]
    if edit.before is None:
        del pairs[edit.keys[-1]]
    else:
        pairs[edit.keys[-1]] = edit.before


def existing(drafts: Drafts, file: Path, item: Json, edit: Edit) -> Iterator[Change]:
    """Yield changes to the entries of a kustomization that may set the field."""
    kustomization = drafts.mapping(file)

    def entries(key: str) -> list[tuple[int, Json]]:
        return list(enumerate(kustomization.get(key) or ()))[::-1]

    if _is_image(edit):
        for index, entry in entries("images"):
            if Image.of(edit.after).repository == (entry.get("newName") or entry.get("name")):
                yield _in_entry(file, "images", index, partial(_set_image, edit))
    if edit.path == REPLICAS:
        for index, entry in entries("replicas"):
            if str(entry.get("name")) in name_of(item):
                yield _in_entry(file, "replicas", index, lambda it: it.update(count=edit.before))
    if key := _data_key(item, edit):
        for index, entry in entries(_GENERATORS):
            if str(entry.get("name")) in name_of(item):
                yield from _in_generator(file, index, entry, key, edit.before)
    if edit.keys[-2:-1] in (("labels",), ("annotations",)):
        common = f"common{edit.keys[-2].title()}"
        if dig(kustomization, common, edit.keys[-1]) is not None:
            yield _in(file, partial(_set_pair, common, edit))
        for index, entry in entries("labels"):
            if dig(entry, "pairs", edit.keys[-1]) is not None:
                yield _in_entry(file, "labels", index, partial(_set_pair, "pairs", edit))


def added(file: Path, item: Json, name: str, edit: Edit) -> Iterator[Change]:
    """Yield new entries that would set the field. `name` is the object's name in its base."""
    if _is_image(edit):
        _set_image(edit, entry := {"name": Image.of(edit.after).repository})
        yield _in(file, partial(append, "images", entry))
    if edit.path == REPLICAS:
        yield _in(file, partial(append, "replicas", {"name": name, "count": edit.before}))
    key = _data_key(item, edit)
    if (
        key
        and edit.before is not None
        and "\n" not in edit.before
        and NAME_HASH.search(name_of(item))
    ):
        merge = {"name": name, "behavior": "merge", "literals": [_literal(key, edit.before)]}
        yield _in(file, partial(append, _GENERATORS, merge))
