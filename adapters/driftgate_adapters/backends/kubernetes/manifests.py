"""Reading a target's path, so that a file that isn't a sound manifest costs only itself."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from driftgate_adapters.backends.kubernetes import documents
from driftgate_adapters.backends.kubernetes.documents import Document, Sort
from driftgate_adapters.backends.kubernetes.kubectl import KUSTOMIZATIONS, Kubectl
from driftgate_adapters.backends.kubernetes.objects import Json, dig
from driftgate_adapters.files import in_thread
from driftgate_adapters.process import runner
from driftgate_adapters.process.paths import require_paths
from driftgate_adapters.process.signals import Killed
from driftgate_core.errors import BackendError
from driftgate_core.text import one_line, some

_SUFFIXES = (".yaml", ".yml", ".json")
_NEVER_MANIFESTS = (".git", "node_modules")
# A top-level key of a kustomization that does more than list files.
_TRANSFORMS = re.compile(r"^(?!(apiVersion|kind|resources):)[\w{\"']", re.M)

# Where the text doesn't show an object's name, or its kind.
_HIDDEN_NAME = re.compile(r"\bname\W?:.*(\{\{|ENC\[)|\bname(Prefix|Suffix):")
_HIDDEN_KIND = re.compile(r"\bkind\W?:\W*?(\{\{|ENC\[)|^helmCharts:", re.M)


@dataclass
class Unread:
    """What a target's path has besides the objects that were read."""

    # A sentence for each broken manifest. Any object may be declared in one.
    broken: list[str] = field(default_factory=list)
    # The names of what is no manifest, and of what another program would have to render first.
    others: list[str] = field(default_factory=list)
    unrendered: list[str] = field(default_factory=list)
    # Links to folders, which kubectl doesn't follow either.
    links: list[str] = field(default_factory=list)
    unrendered_text: str = field(default="", repr=False)

    def may_declare(self, address: str) -> bool:
        """Whether this object may be declared in something that wasn't read."""
        *_, kind_and_group, name = address.split("/")
        kind, text = re.escape(kind_and_group.partition(".")[0]), self.unrendered_text
        has_name = re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", text)
        has_kind = re.search(rf"\bkind\W+{kind}\b|\b{kind}Generator:", text, re.I)
        may_be_renamed = has_kind and _HIDDEN_NAME.search(text)
        return bool(self.broken or has_name or may_be_renamed or _HIDDEN_KIND.search(text))

    def sentences(self) -> Iterator[str]:
        if self.others:
            yield one_line(f"what isn't a manifest: {some(self.others, 8)}")
        if self.unrendered:
            yield one_line(
                f"what has to be rendered or decrypted first: {some(self.unrendered, 8)}"
            )
        if self.links:
            yield one_line(f"what is behind a link to a folder: {some(self.links, 8)}")

    def add_link(self, name: str, folder: Path) -> None:
        self.links.append(name)
        for file in _listing(folder)[0]:
            self.unrendered_text += "".join(f"{each.text}\n" for each in _documents(file))

    def add_unrendered(self, name: str, text: str) -> None:
        if name not in self.unrendered:
            self.unrendered.append(name)
        self.unrendered_text += f"{text}\n"


@dataclass(frozen=True)
class _Manifest:
    file: Path
    # The file's name and the line.
    place: str
    text: str = field(repr=False)


def _listing(top: Path) -> tuple[list[Path], list[Path]]:
    """Return the files that may be manifests, and the links to folders."""

    def fail(error: OSError) -> None:
        raise error

    found, links = list[Path](), list[Path]()
    for folder, inside, names in os.walk(top, onerror=fail):
        inside[:] = sorted(name for name in inside if name not in _NEVER_MANIFESTS)
        links += (Path(folder, name) for name in inside if Path(folder, name).is_symlink())
        found += (
            Path(folder, name)
            for name in sorted(names)
            if name.lower().endswith(_SUFFIXES) or name in KUSTOMIZATIONS
        )
    return found, links


def _rendered_folders(files: Sequence[Path]) -> set[Path]:
    """Return the folders whose files are input for Helm or Kustomize, and not what is deployed."""
    kustomizations = {
        file.parent: file.read_text(encoding="utf-8-sig", errors="replace")
        for file in files
        if file.name in KUSTOMIZATIONS
    }
    overlays = {folder for folder, text in kustomizations.items() if _TRANSFORMS.search(text)}
    bases = {
        Path(os.path.normpath(folder / name))
        for folder in overlays
        for name in re.findall(r"\.\./[\w./-]+", kustomizations[folder])
    }
    charts = [file.parent for file in files if file.name == "Chart.yaml"]
    return {
        *overlays,
        *(bases & kustomizations.keys()),
        *(chart / name for chart in charts for name in ("templates", "charts")),
    }


def _documents(file: Path) -> list[Document]:
    try:
        content = file.read_bytes()
    except OSError as error:
        return [Document(Sort.BROKEN, problem=f"It can't be read: {error.strerror}.")]
    if file.name in KUSTOMIZATIONS:
        return [Document(Sort.OTHER, content.decode(errors="replace"))]
    return documents.in_file(file.name, content) or [Document(Sort.OTHER)]


def _sorted_out(path: Path) -> tuple[list[_Manifest], Unread]:
    top = path if path.is_dir() else path.parent
    files, links = _listing(path) if path.is_dir() else ([path], [])
    manifests, unread, rendered = list[_Manifest](), Unread(), _rendered_folders(files)
    for link in links:
        unread.add_link(f"{link.relative_to(top)}/", link)
    for file in files:
        name, found = str(file.relative_to(top)), _documents(file)
        if folder := next((each for each in reversed(file.parents) if each in rendered), None):
            text = "\n".join(document.text for document in found)
            unread.add_unrendered(f"{folder.relative_to(top)}/", text)
            continue
        for document in found:
            place = f"{name}:{document.line}"
            if document.sort is Sort.MANIFEST:
                manifests.append(_Manifest(file, place, document.text))
            elif document.sort is Sort.BROKEN:
                unread.broken.append(f"{place}: {document.problem}")
            elif document.sort is Sort.UNRENDERED:
                unread.add_unrendered(place if found[1:] else name, document.text)
            else:
                unread.others.append(place if found[1:] else name)
    return manifests, unread


def files_in(path: Path) -> list[Path]:
    """Return the files of a plain folder that have manifests."""
    manifests, _ = _sorted_out(path)
    return list(dict.fromkeys(manifest.file for manifest in manifests))


async def _objects(
    kubectl: Kubectl, manifests: Sequence[_Manifest], file: Path, broken: list[str]
) -> list[Json]:
    """Have kubectl read the manifests at once, and then by halves to find those that it can't."""
    # The comment keeps kubectl from taking the whole file for JSON.
    parts = (manifest.text.removesuffix("\n") for manifest in manifests)
    text = "".join(f"# manifest\n{part}\n---\n" for part in parts)
    await in_thread(file.write_text, text, "utf-8")
    try:
        objects = await kubectl.read(file)
    except Killed:
        raise
    except BackendError as error:
        problem = str(error).replace(str(file), "it").replace(file.name, "it")
    else:
        if all(
            dig(it, "metadata", "name") or dig(it, "metadata", "generateName") for it in objects
        ):
            return objects
        problem = "It has no metadata.name. Add one."
    if len(manifests) == 1:
        broken.append(f"{manifests[0].place}: {problem}")
        return []
    middle = len(manifests) // 2
    return [
        *await _objects(kubectl, manifests[:middle], file, broken),
        *await _objects(kubectl, manifests[middle:], file, broken),
    ]


async def read(kubectl: Kubectl, path: Path) -> tuple[list[Json], Unread]:
    """Return the objects in a file, a folder or a Kustomization, and what else is there."""
    require_paths(path)
    if any((path / name).is_file() for name in KUSTOMIZATIONS):
        return await kubectl.read(path), Unread()
    manifests, unread = await in_thread(_sorted_out, path)
    if not manifests:
        return [], unread
    async with runner.scratch() as folder:
        return await _objects(kubectl, manifests, folder / "manifests.yaml", unread.broken), unread
