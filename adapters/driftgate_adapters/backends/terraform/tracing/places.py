"""Finding a resource's block, or a block inside it, again after each edit."""

import json
import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from typing import Any

from driftgate_adapters.backends.terraform.tracing.bodies import Body
from driftgate_adapters.backends.terraform.tracing.code import Code
from driftgate_adapters.backends.terraform.tracing.expressions import Literal, Name
from driftgate_adapters.backends.terraform.tracing.scopes import Scope
from driftgate_adapters.editing.text import CannotRewrite

_PART = re.compile(r'([^.\[]+)(?:\[(\d+|"(?:[^"\\]|\\.)*")\])?')
_LOOPS = ("count", "for_each")
_MOST_INSTANCES = 300


@dataclass(frozen=True)
class Step:
    """One nested block: the nth with its name or, with a key, one round of the nth dynamic one."""

    name: str
    number: int
    key: Hashable = None


def dynamic_blocks(body: Body, name: str) -> list[Body]:
    return [block for labels, block in body.blocks("dynamic", 1) if labels == (name,)]


def _parts(address: str) -> list[tuple[str, Hashable]]:
    return [(name, json.loads(key) if key else None) for name, key in _PART.findall(address)]


def declaration(code: Code, address: str) -> tuple[Body, Scope]:
    """Return a resource's block, and the scope of the module's instance that it is in."""
    *calls, (kind, _), (name, _) = _parts(address)
    scope = Scope.of_root(code)
    for call, key in calls[1::2]:
        if (inner := scope.called(call, key)) is None:
            raise CannotRewrite(f"the code no longer calls its module, {call}")
        scope = inner
    if (block := scope.module.declared("resource").get((kind, name))) is None:
        raise CannotRewrite("no file of the code has its block")
    return block, scope


@dataclass(frozen=True)
class Place:
    address: str
    steps: tuple[Step, ...] = ()

    def inside(self, step: Step) -> "Place":
        return replace(self, steps=(*self.steps, step))

    def find(self, code: Code) -> tuple[Body, Scope]:
        body, scope = declaration(code, self.address)
        scope = scope.instance(body, _parts(self.address)[-1][1])
        for step in self.steps:
            if step.key is None:
                body = body.blocks(step.name)[step.number][1]
                continue
            loop = dynamic_blocks(body, step.name)[step.number]
            match loop.get("iterator"):
                case Name(name=iterator) | Literal(value=iterator):
                    pass
                case _:
                    iterator = step.name
            scope = scope.iterating(iterator, loop.arguments["for_each"].value, step.key)
            body = loop.blocks("content")[0][1]
        return body, scope


def keyed(address: str, key: Hashable) -> str:
    return address if key is None else f"{address}[{json.dumps(key, ensure_ascii=False)}]"


def _instances(scope: Scope, prefix: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for labels, block in scope.module.declared("resource").items():
        for key in scope.keys(block) or ():
            inner = scope.instance(block, key)
            entries = (each for each in block.arguments.items() if each[0] not in _LOOPS)
            arguments = {name: inner.evaluate(entry.value) for name, entry in entries}
            yield keyed(prefix + ".".join(labels), key), arguments
    for (name,), block in scope.module.declared("module").items():
        for key in scope.keys(block) or ():
            if called := scope.called(name, key):
                yield from _instances(called, f"{keyed(f'{prefix}module.{name}', key)}.")


@lru_cache(maxsize=8)
def arguments_by_address(code: Code) -> dict[str, dict[str, Any]]:
    """Return what the code gives its resources, as far as that is known without a plan."""
    return dict(islice(_instances(Scope.of_root(code), ""), _MOST_INSTANCES))


def split_key(address: str) -> tuple[str, Hashable]:
    """Return a resource's address without its own key, and that key."""
    last = list(_PART.finditer(address))[-1]
    return address[: last.end(1)], _parts(address)[-1][1]
