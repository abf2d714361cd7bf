"""Writing live values into the manifests that declare them, for `accept`."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from driftgate_adapters.backends.kubernetes import edits, manifests, secrets
from driftgate_adapters.backends.kubernetes.objects import Json, Ref, dig
from driftgate_adapters.backends.kubernetes.writes import Write
from driftgate_adapters.editing import text, yaml_text
from driftgate_core.model.patch import Rewrite
from driftgate_core.redaction import Redactor
from driftgate_core.text import one_line, some


def _declares(item: object, ref: Ref, default_namespace: str) -> bool:
    namespace = dig(item, "metadata", "namespace") or default_namespace
    same_name = (dig(item, "kind"), dig(item, "metadata", "name")) == (ref.kind, ref.name)
    return same_name and ref.namespace in ("", namespace)


def _declarations(
    texts: Mapping[Path, str], ref: Ref, default_namespace: str
) -> Iterator[tuple[Path, int, int, Json]]:
    """Yield each declaration of the object: its file, document index, first line and value."""
    for path, content in texts.items():
        for number, node in enumerate(yaml_text.documents(content) if ref.name in content else ()):
            if _declares(item := yaml_text.value_of(node), ref, default_namespace):
                yield path, number, node.start_mark.line + 1, item


def _accept_write(
    write: Write, texts: dict[Path, str], top: Path, default_namespace: str, redactor: Redactor
) -> str:
    found = next(_declarations(texts, write.ref, default_namespace), None)
    where = f"{found[0].relative_to(top)}:{found[2]}" if found else ""
    if found is None:
        raise text.CannotRewrite("no file declares it as a document of its own")
    path, number, _, declared = found
    if write.live is None:
        raise text.CannotRewrite(
            f"it is missing from the cluster. To accept that, remove it from {where}"
        )
    kind = write.ref.kind
    if kind == "Secret" or not all(
        secrets.can_be_stored(kind, edit, redactor) for edit in write.edits
    ):
        raise text.CannotRewrite(f"what differs is secret. Edit {where} by hand")
    try:
        wanted = edits.undone(declared, write.edits)
        if wanted == declared:
            raise text.CannotRewrite("the manifest doesn't set the fields that differ")
        texts[path] = yaml_text.with_value(texts[path], number, wanted)
    except text.CannotRewrite as why:
        raise text.CannotRewrite(f"{why}. See {where}") from None
    fields = [each.short_field for each in write.edits]
    return f"takes the live {some(fields, 3)}, in {where}. The cluster isn't touched."


def rewrite(
    writes: Mapping[str, Write], path: Path, default_namespace: str, redactor: Redactor
) -> Rewrite:
    top = path if path.is_dir() else path.parent
    before = {each: text.read(each) for each in manifests.files_in(path)}
    texts, done, skipped = dict(before), {}, {}
    for address, write in writes.items():
        try:
            done[address] = one_line(
                redactor.text(_accept_write(write, texts, top, default_namespace, redactor))
            )
        except text.CannotRewrite as why:
            skipped[address] = one_line(redactor.text(str(why)))
    return Rewrite(
        {file: new for file, new in texts.items() if new != before[file]}, done, skipped, redactor
    )
