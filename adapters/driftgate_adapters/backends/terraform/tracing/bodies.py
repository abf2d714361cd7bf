"""The arguments and blocks of a file or a block, alike in HCL and in JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from driftgate_adapters.backends.terraform.hcl import Node
from driftgate_adapters.backends.terraform.tracing import expressions
from driftgate_adapters.backends.terraform.tracing.expressions import Entry, Expr

Labels = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Body:
    node: Node
    # The block that this one overrides, from an override file.
    beneath: "Body | None" = None

    @cached_property
    def arguments(self) -> dict[str, Entry]:
        """Its arguments. JSON doesn't tell these from blocks, so there it has both."""
        own = {name: expressions.entry(node) for name, node in self.node.entries.items()}
        return {**self.beneath.arguments, **own} if self.beneath else own

    def get(self, name: str) -> Expr | None:
        return self.arguments[name].value if name in self.arguments else None

    def blocks(self, kind: str, labels: int = 0) -> list[tuple[Labels, "Body"]]:
        """Return the blocks of a kind that has this many labels."""
        key = kind, labels
        if key not in self._blocks:
            own = [(names, Body(node)) for names, node in self._find(kind, labels)]
            self._blocks[key] = own or (self.beneath.blocks(kind, labels) if self.beneath else [])
        return self._blocks[key]

    @cached_property
    def _blocks(self) -> dict[tuple[str, int], list[tuple[Labels, "Body"]]]:
        return {}

    def _find(self, kind: str, labels: int) -> Iterator[tuple[Labels, Node]]:
        if not self.node.is_json:
            found = ((tuple(block.labels[1:]), block) for block in self.node.blocks(kind))
            yield from ((names, block) for names, block in found if len(names) == labels)
        elif kind in self.node.entries:
            yield from _json_blocks(self.node.entries[kind].value, labels, ())


def _json_blocks(node: Node, labels: int, names: Labels) -> Iterator[tuple[Labels, Node]]:
    if node.kind == "tuple":
        for item in node.of("expression"):
            yield from _json_blocks(item.core, labels, names)
    elif node.kind == "object" and len(names) == labels:
        yield names, node
    elif node.kind == "object":
        for name, entry in node.entries.items():
            yield from _json_blocks(entry.value, labels, (*names, name))


def of_file(file: Node) -> Body:
    objects = file.of("object") if file.is_json else []
    return Body(objects[0] if objects else file)


def _main_first(name: str) -> tuple[bool, str]:
    return not name.startswith("main."), name


class Module:
    """The declarations in one folder. Override files come last in `bodies`."""

    def __init__(self, bodies: Sequence[Body]) -> None:
        self._bodies = bodies
        self._declared: dict[str, dict[Labels, Body]] = {}

    @property
    def files(self) -> list[Node]:
        return [body.node for body in self._bodies]

    @property
    def main_file(self) -> str:
        """The name of the file where a new block belongs."""
        names = [file.name for file in self.files if not file.is_json]
        own = sorted((name for name in names if "/" not in name), key=_main_first)
        # Terragrunt copies a unit's files over those of its module.
        is_taken = any(name.endswith("/main.tf") for name in names)
        return own[0] if own else "unit.tf" if is_taken else "main.tf"

    def blocks(self, kind: str, labels: int) -> list[tuple[Labels, Body]]:
        return [found for body in self._bodies for found in body.blocks(kind, labels)]

    def declared(self, kind: str) -> dict[Labels, Body]:
        """Return the resources, variables, outputs or module calls, by their labels."""
        if kind not in self._declared:
            found = self._declared[kind] = {}
            for names, body in self.blocks(kind, 2 if kind == "resource" else 1):
                found[names] = Body(body.node, found[names]) if names in found else body
        return self._declared[kind]

    @cached_property
    def locals(self) -> dict[str, Expr]:
        return {
            name: entry.value
            for _, body in self.blocks("locals", 0)
            for name, entry in body.arguments.items()
        }
