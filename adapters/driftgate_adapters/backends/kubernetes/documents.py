"""Telling the manifests in a file from what is something else, and from what is broken.

Only the outline of a document is read here. Its values are left to kubectl, whose YAML differs
from Python's in small ways.
"""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto

import yaml

from driftgate_adapters.files import is_lfs_pointer

# The parser in C is many times faster, which counts for a folder of large CRDs.
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_SEPARATOR = re.compile(r"^---(?=\s|$)", re.M)
_APPLE_DOUBLE = b"\x00\x05\x16\x07"
_CONFLICT = re.compile(r"^(<{7}|>{7})( |$)", re.M)
_TEMPLATE = re.compile(r"\{\{-?\s*(\$?\.[A-Z]|(if|range|with|include|define|template|toYaml)\s)")
_MANIFEST_KEY = re.compile(r'"(apiVersion|kind|metadata)"')
_API_VERSION = re.compile(r"([\w.-]+/)?v\d+((alpha|beta)\d+)?")
# Programs whose own settings have the shape of a manifest. No cluster serves these groups.
_TOOL_GROUPS = (
    "kustomize.config.k8s.io", "skaffold", "kind.x-k8s.io", "k3d.io", "eksctl.io", "kpt.dev",
    "backstage.io", "kubeadm.k8s.io", "kubelet.config.k8s.io", "audit.k8s.io", "cli.kyverno.io",
)  # fmt: skip
_HELM_FILE = re.compile(r"(chart|(.*[._-])?values([._-].*)?)\.(ya?ml|json)", re.I)
_PARTS_OF_A_MANIFEST = {"metadata", "data", "stringData", "binaryData", "roleRef", "subjects"}
# A surrogate pair, or any other escape of JSON's.
_ESCAPE = re.compile(r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\.")


class Sort(Enum):
    MANIFEST = auto()
    OTHER = auto()
    # It stands for objects, but only once another program has rendered or decrypted it.
    UNRENDERED = auto()
    BROKEN = auto()


@dataclass(frozen=True)
class Document:
    sort: Sort
    text: str = field(default="", repr=False)
    line: int = 1
    # What is wrong with a broken one. It never quotes the text, which may be a Secret.
    problem: str = ""


@dataclass
class _Outline:
    # The top-level keys, each with its value if that is a scalar.
    pairs: list[tuple[str, str]] = field(default_factory=list)
    # The scalars in the items of a top-level list.
    in_items: set[str] = field(default_factory=set)
    # An unquoted {{ … }} is valid YAML: a mapping whose key is a mapping.
    has_placeholder: bool = False
    is_empty: bool = True


def _outline(text: str) -> _Outline:
    outline, top = _Outline(), list[str]()
    # For each open collection: whether it is a mapping, and how many nodes it has so far.
    is_mapping, sizes = list[bool](), list[int]()
    for event in yaml.parse(text, _LOADER):
        if isinstance(event, yaml.CollectionEndEvent):
            del is_mapping[-1], sizes[-1]
        if not isinstance(event, yaml.NodeEvent):
            continue
        value = event.value if isinstance(event, yaml.ScalarEvent) else ""
        if is_mapping == [True]:
            top.append(value)
        elif is_mapping == [False, True]:
            outline.in_items.add(value)
        if sizes:
            is_key = is_mapping[-1] and sizes[-1] % 2 == 0
            outline.has_placeholder |= is_key and isinstance(event, yaml.MappingStartEvent)
            sizes[-1] += 1
        if isinstance(event, yaml.CollectionStartEvent):
            is_mapping.append(isinstance(event, yaml.MappingStartEvent))
            sizes.append(0)
        outline.is_empty &= not (value or sizes)
    outline.pairs = list(zip(top[::2], top[1::2], strict=True))
    return outline


def _is_for_helm(name: str, text: str) -> bool:
    """Whether it is a chart's own file or its values. A manifest may have such a name too."""
    has = {key for key in ("apiVersion", "metadata") if re.search(f"^{key}:", text, re.M)}
    return bool(_HELM_FILE.fullmatch(name)) and len(has) < 2


def _resembles_manifest(keys: dict[str, str]) -> bool:
    named = {key.lower(): value for key, value in keys.items()}
    return bool(
        _API_VERSION.fullmatch(named.get("apiversion", ""))
        or named.get("kind", "")[:1].isupper()
        or "spec" in named
        or ("metadata" in named and named.keys() & {"data", "stringdata", "rules", "subjects"})
    )


def _judged(name: str, document: Document, outline: _Outline) -> Document:
    def broken(problem: str) -> Document:
        return replace(document, sort=Sort.BROKEN, problem=problem)

    keys = dict(outline.pairs)
    missing = [key for key in ("apiVersion", "kind") if not keys.get(key)]
    if {"apiVersion", "kind"} <= outline.in_items:
        return broken("It is a bare list of objects. Make each a document, or use kind: List.")
    if missing and (_is_for_helm(name, document.text) or not _resembles_manifest(keys)):
        return replace(document, sort=Sort.OTHER)
    if missing:
        return broken(f"It has no {' and no '.join(missing)}. Add what is missing.")
    if sum(key == "kind" for key, _ in outline.pairs) > 1:
        return broken("It has two kinds. Put --- between the objects.")
    is_kubeconfig = (keys["apiVersion"], keys["kind"]) == ("v1", "Config")
    if is_kubeconfig or keys["apiVersion"].partition("/")[0] in _TOOL_GROUPS:
        return replace(document, sort=Sort.OTHER)
    if outline.has_placeholder:
        return broken("It has a {{ placeholder }}. Fill it in, or put it in quotes.")
    return replace(document, sort=Sort.UNRENDERED) if "sops" in keys else document


def _in_yaml(name: str, text: str) -> Iterator[Document]:
    line, follows_manifest = 1, False
    for part in _SEPARATOR.split(text):
        blank_lines = part[: len(part) - len(part.lstrip())].count("\n")
        document = Document(Sort.MANIFEST, part, line + blank_lines)
        try:
            outline = _outline(part)
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            sort = Sort.OTHER if _is_for_helm(name, part) else Sort.BROKEN
            problem = "It isn't valid YAML. Correct it."
            yield Document(sort, part, line + (mark.line if mark else 0), problem)
        else:
            keys = {key for key, _ in outline.pairs}
            if outline.has_placeholder and _TEMPLATE.search(part):
                yield replace(document, sort=Sort.UNRENDERED)
            elif follows_manifest and keys and keys <= _PARTS_OF_A_MANIFEST:
                problem = "It is only part of a manifest. Remove the --- before it."
                yield replace(document, sort=Sort.BROKEN, problem=problem)
            elif not outline.is_empty:
                yield (judged := _judged(name, document, outline))
                follows_manifest = judged.sort is Sort.MANIFEST
        line += part.count("\n")


def _as_yaml(text: str) -> str:
    """Respell the two escapes of JSON that kubectl's YAML doesn't have."""

    def respelt(escape: re.Match[str]) -> str:
        if escape[0] == r"\/":
            return "/"
        if escape[0].count(r"\u") < 2:
            return escape[0]
        character = json.loads(f'"{escape[0]}"')
        return rf"\U{ord(character):08x}"

    return _ESCAPE.sub(respelt, text)


def _in_json(name: str, text: str) -> Iterator[Document]:
    # As pairs, so that a key that is there twice shows.
    decoder, end = json.JSONDecoder(object_pairs_hook=tuple), 0
    while start := re.compile(r"\S").search(text, end):
        line = text.count("\n", 0, start.start()) + 1
        try:
            value, end = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            # Many programs allow comments in their JSON settings.
            is_settings = '":' in text and not _MANIFEST_KEY.search(text)
            sort = Sort.OTHER if is_settings else Sort.BROKEN
            problem = "It isn't valid JSON. Correct it."
            yield Document(sort, text, getattr(error, "lineno", line), problem)
            return
        outline = _Outline()
        if isinstance(value, tuple):
            outline.pairs = [(key, each if isinstance(each, str) else "") for key, each in value]
        elif isinstance(value, list):
            items = (item for item in value if isinstance(item, tuple))
            outline.in_items = {key for item in items for key, _ in item}
        document = Document(Sort.MANIFEST, _as_yaml(text[start.start() : end]), line)
        yield _judged(name, document, outline)


def _decoded(content: bytes) -> str:
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_wide else "utf-8-sig").replace("\r\n", "\n")


def in_file(name: str, content: bytes) -> list[Document]:
    """Return the documents of a file, except the empty ones."""
    # macOS leaves a "._" file beside each one that it copies to another file system.
    if content.startswith(_APPLE_DOUBLE):
        return [Document(Sort.OTHER)]
    if is_lfs_pointer(content):
        return [Document(Sort.BROKEN, problem="It is only Git LFS's pointer. Run “git lfs pull”.")]
    try:
        text = _decoded(content)
    except UnicodeError:
        return [Document(Sort.BROKEN, problem="It isn't UTF-8 text. Save it as that.")]
    # Some documents of such a file may be valid, but they are only one side of the conflict.
    if (conflict := _CONFLICT.search(text)) and not _is_for_helm(name, text):
        line = text.count("\n", 0, conflict.start()) + 1
        return [Document(Sort.BROKEN, text, line, "It has a merge conflict. Resolve it.")]
    found = list((_in_json if name.lower().endswith(".json") else _in_yaml)(name, text))
    is_broken = any(document.sort is Sort.BROKEN for document in found)
    is_template = any(document.sort is Sort.UNRENDERED for document in found)
    # Prometheus and Grafana have templates too, in the strings of ordinary manifests.
    if (is_broken or is_template) and re.search(r"\{\{[^}]*\.(Values|Release|Chart)\b", text):
        return [Document(Sort.UNRENDERED, text)]
    return found
