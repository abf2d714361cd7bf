"""Writing what is live into the manifests that declare it."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from driftgate_adapters.backends.kubernetes import edits, secrets
from driftgate_adapters.backends.kubernetes.kubectl import KUSTOMIZATIONS
from driftgate_adapters.backends.kubernetes.objects import Json, Ref, dig
from driftgate_adapters.backends.kubernetes.writes import Write
from driftgate_adapters.editing import text, yaml_text
from driftgate_core.model.patch import Rewrite
from driftgate_core.redaction import Redactor
from driftgate_core.text import one_line, some


def _declares(item: object, ref: Ref, home: str) -> bool:
    place = dig(item, "metadata", "namespace") or home
    alike = (dig(item, "kind"), dig(item, "metadata", "name")) == (ref.kind, ref.name)
    return alike and ref.namespace in ("", place)


def _found(texts: Mapping[Path, str], ref: Ref, home: str) -> Iterator[tuple[Path, int, int, Json]]:
    """The file, which of its documents it is, the line that it starts at, and its value."""
    for path, content in texts.items():
        for number, node in enumerate(yaml_text.documents(content) if ref.name in content else ()):
            if _declares(item := yaml_text.value_of(node), ref, home):
                yield path, number, node.start_mark.line + 1, item


def _take_in(write: Write, texts: dict[Path, str], top: Path, home: str, redactor: Redactor) -> str:
    found = next(_found(texts, write.ref, home), None)
    where = f"{found[0].relative_to(top)}:{found[2]}" if found else ""
    if recipe := next((name for name in KUSTOMIZATIONS if (top / name).is_file()), None):
        also = f", starting from {where}" * bool(where)
        raise text.CannotRewrite(
            f"Kustomize builds it, as {recipe}:1 says{also}. Edit that by hand"
        )
    if found is None:
        raise text.CannotRewrite("no file declares it as a document of its own")
    path, number, _, declared = found
    if write.live is None:
        raise text.CannotRewrite(
            f"it is missing from the cluster. To leave it so, remove it from {where}"
        )
    kind = write.ref.kind
    if kind == "Secret" or not all(secrets.can_be_kept(kind, it, redactor) for it in write.edits):
        raise text.CannotRewrite(f"what differs is secret. Edit {where} by hand")
    try:
        wanted = edits.undone(declared, write.edits)
        if wanted == declared:
            raise text.CannotRewrite("what differs isn't written there")
        texts[path] = yaml_text.holding(texts[path], number, wanted)
    except text.CannotRewrite as why:
        raise text.CannotRewrite(f"{why}. See {where}") from None
    fields = [each.short_field for each in write.edits]
    return f"takes the live {some(fields, 3)}, in {where}. The cluster isn't touched."


def rewrite(writes: Mapping[str, Write], path: Path, home: str, redactor: Redactor) -> Rewrite:
    top, inside = (path, sorted(path.rglob("*"))) if path.is_dir() else (path.parent, [path])
    named = (it for it in inside if it.suffix in (".yaml", ".yml", ".json") and it.is_file())
    before = {each: text.read(each) for each in named}
    texts, done, left = dict(before), {}, {}
    for address, write in writes.items():
        try:
            done[address] = one_line(redactor.text(_take_in(write, texts, top, home, redactor)))
        except text.CannotRewrite as why:
            left[address] = one_line(redactor.text(str(why)))
    return Rewrite(
        {it: new for it, new in texts.items() if new != before[it]}, done, left, redactor
    )
