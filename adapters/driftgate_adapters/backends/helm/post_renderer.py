"""Making Helm install the objects that were planned, in place of those that it renders anew."""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from driftgate_adapters.backends.kubernetes.objects import Json
from driftgate_adapters.process import runner

_NAME = "driftgate"
_SCRIPT = 'cat >/dev/null\ncat "${0%/*}/objects.yaml"\n'


@dataclass(frozen=True, repr=False)
class Pinned:
    objects: Sequence[Json]
    hooks: Sequence[Json]


@asynccontextmanager
async def post_renderer(
    pinned: Pinned | None, *, is_helm_3: bool
) -> AsyncIterator[tuple[list[str], dict[str, str]]]:
    """Yield the flags and the variables that Helm needs for it.

    Helm 3 runs a program, and keeps the hooks from it. Helm 4 runs a plugin, for hooks too.
    """
    if pinned is None:
        yield [], {}
        return
    async with runner.scratch() as plugins:
        folder = plugins / _NAME
        folder.mkdir()
        script, items = folder / "print.sh", [*pinned.objects, *([] if is_helm_3 else pinned.hooks)]
        script.write_text(_SCRIPT, encoding="utf-8")
        # As JSON, no string can be taken for a number or a boolean.
        documents = (f"---\n{json.dumps(item, indent=2, ensure_ascii=False)}\n" for item in items)
        (folder / "objects.yaml").write_text("".join(documents), encoding="utf-8")
        if is_helm_3:
            yield ["--post-renderer=/bin/sh", f"--post-renderer-args={script}"], {}
            return
        plugin = {
            "apiVersion": "v1",
            "type": "postrenderer/v1",
            "name": _NAME,
            "version": "1.0.0",
            "runtime": "subprocess",
            "runtimeConfig": {"platformCommand": [{"command": "/bin/sh", "args": [str(script)]}]},
        }
        (folder / "plugin.yaml").write_text(json.dumps(plugin), encoding="utf-8")
        yield [f"--post-renderer={_NAME}"], {"HELM_PLUGINS": str(plugins)}
