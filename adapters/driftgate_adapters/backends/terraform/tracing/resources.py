"""The edits that give a resource other values, or a loop one more instance."""

from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from driftgate_adapters.backends._shared.diff import is_empty
from driftgate_adapters.backends.terraform import blocks
from driftgate_adapters.backends.terraform.document import Json
from driftgate_adapters.backends.terraform.tracing import follow, goals, places, values
from driftgate_adapters.backends.terraform.tracing.code import Code
from driftgate_adapters.backends.terraform.tracing.expressions import Conditional, Literal
from driftgate_adapters.backends.terraform.tracing.follow import Goal
from driftgate_adapters.backends.terraform.tracing.places import Place, Step
from driftgate_adapters.backends.terraform.tracing.scopes import Scope, Written
from driftgate_adapters.backends.terraform.tracing.tasks import (
    Along,
    Task,
    either,
    in_turn,
    only,
    reaching,
)
from driftgate_adapters.editing.text import CannotRewrite


@dataclass(frozen=True)
class Loop:
    # "for_each" or "count".
    kind: str
    # None if only a plan can tell.
    keys: list[Any] | None
    where: str


def loop_of(code: Code, address: str) -> Loop | None:
    block, scope = places.declaration(code, address)
    for kind in ("for_each", "count"):
        if kind in block.arguments:
            return Loop(kind, scope.keys(block), block.arguments[kind].node.where)
    return None


def with_values(
    code: Code,
    address: str,
    new: Json,
    current: Json,
    schema: Json,
    along: Collection[str] = (),
    drifted: Along | None = None,
) -> Iterator[Code]:
    """Yield the edits that give a resource's attributes new values, the best first.

    An edit may also change the resources in `along`, and give those in `drifted` their live values.
    """
    editor, place = (
        _Editor(code, {**(drifted or {}), **dict.fromkeys([address, *along])}),
        Place(address),
    )
    tasks = [*editor.entries(place, new, current, schema), *editor.default_tags(new, current)]
    if not tasks:
        where = place.find(code)[0].node.where
        raise CannotRewrite(f"what differs isn't set by its block, at {where}")
    return in_turn(tasks, code)


def with_instance(code: Code, address: str, key: Hashable, arguments: Json) -> Iterator[Code]:
    """Yield the edits that give a resource's loop one more instance, with these arguments."""
    place = Place(places.keyed(address, key))
    editor, loop = _Editor(code, {place.address: None}), loop_of(code, address)
    if loop is None:
        raise CannotRewrite(f"{address} has no count or for_each")

    def collection(edited: Code) -> Written:
        block, scope = places.declaration(edited, address)
        return Written(block.arguments[loop.kind].value, scope)

    def exists(edited: Code) -> list[Code]:
        block, scope = places.declaration(edited, address)
        keys = scope.keys(block)
        if keys is not None and key not in keys:
            raise CannotRewrite(f"no edit adds it to the loop at {loop.where}")
        return [edited]

    tasks = list(editor.entries(place, arguments, {}, {}))
    if isinstance(collection(code).value, values.Set):
        tasks.insert(0, reaching(collection, Goal((key,), key), {place.address: None}))
    return in_turn([*tasks, exists], code)


def without(code: Code, address: str) -> Iterator[Code]:
    """Yield the edits that take a resource, or one instance of it, out of the code."""
    resource, key = places.split_key(address)
    node, loop = places.declaration(code, address)[0].node, loop_of(code, address)

    def argument(name: str, edited: Code) -> Written:
        block, scope = places.declaration(edited, resource)
        return Written(block.arguments[name].value, scope)

    if loop and loop.kind == "for_each":
        yield from reaching(partial(argument, loop.kind), Goal((key,), None), {address: None})(code)
    elif loop and loop.keys and key == loop.keys[-1]:
        yield from reaching(partial(argument, loop.kind), Goal((), key), {address: None})(code)
    elif loop:
        raise CannotRewrite(f"the count at {loop.where} would renumber the instances after it")
    elif not code.owns(node):
        raise CannotRewrite(f"a module makes it, at {node.where}, and modules are never edited")
    elif node.is_json:
        raise CannotRewrite(f"its block is in JSON, at {node.where}. Remove it by hand")
    else:
        yield code.spliced(node, [blocks.removal(node)])


class _Editor:
    """Lists the tasks for one resource."""

    def __init__(self, code: Code, along: Along) -> None:
        self._code, self._along = code, along

    def entries(self, place: Place, new: Json, old: Json, schema: Json) -> Iterator[Task]:
        body, scope = place.find(self._code)
        for name in sorted({*new, *old}):
            value, current = new.get(name), old.get(name)
            if values.agrees(value, current):
                continue
            if expr := body.get(name):
                if value is None and isinstance(expr, Literal) and self._code.owns(body.node):
                    yield partial(_remove_argument, place, name)
                    continue
                for goal in goals.between(current, value, scope.evaluate(expr)):
                    yield reaching(partial(_argument, place, name), goal, self._along)
            elif (nested := blocks.nested_schema(schema, name)) is not None:
                yield from self._blocks(
                    place, name, blocks.as_list(value), blocks.as_list(current), nested
                )
            elif value is not None and not schema.get("attributes", {}).get(name, {}).get(
                "computed"
            ):
                yield partial(_add_argument, place, name, blocks.require_public(value))

    def default_tags(self, new: Json, old: Json) -> Iterator[Task]:
        """Yield the tasks for the tags that differ although the resource's own don't."""
        all_new, all_old = new.get("tags_all") or {}, old.get("tags_all")
        if not (isinstance(all_new, dict) and isinstance(all_old, dict)):
            return
        own = {*(new.get("tags") or {}), *(old.get("tags") or {})}
        for goal in goals.between(all_old, all_new, None):
            if goal.keys[0] not in own:
                yield either(
                    *(
                        reaching(partial(_default_tags, number), goal, self._along)
                        for number in range(len(_all_default_tags(self._code)))
                    ),
                    _no_default_tags,
                )

    def _blocks(
        self, place: Place, name: str, new: list[Any], old: list[Any], schema: Json
    ) -> Iterator[Task]:
        removed, added = values.difference(old, new)
        written = list(self._steps(place, name))
        # With none written, what the plan has is the provider's default.
        pairs = [(self._step_of(place, written, item), item) for item in removed if written]
        if len(pairs) == len(added):
            for step, item in pairs:
                closest = max(added, key=partial(_likeness, item))
                added.remove(closest)
                yield from self.entries(place.inside(step), closest, item, schema)
            return
        # From the last, so that the others keep their numbers.
        for step in reversed([step for step in written if step in dict(pairs)]):
            yield self._removal(place, step)
        for item in added:
            yield partial(self._addition, place, name, item, schema)

    def _steps(self, place: Place, name: str) -> Iterator[Step]:
        body, scope = place.find(self._code)
        yield from (Step(name, number) for number in range(len(body.blocks(name))))
        for number, loop in enumerate(places.dynamic_blocks(body, name)):
            keys = scope.keys(loop)
            collection = loop.arguments["for_each"].value
            if keys is None and scope.evaluate(collection) is values.UNKNOWN:
                raise CannotRewrite(follow.obstacle(collection).reason)
            yield from (Step(name, number, key) for key in keys or ())

    def _step_of(self, place: Place, written: list[Step], item: Json) -> Step:
        def describes(step: Step) -> bool:
            body, scope = place.inside(step).find(self._code)
            given = {name: scope.evaluate(entry.value) for name, entry in body.arguments.items()}
            return values.may_be(given, item)

        matching = written if len(written) == 1 else list(filter(describes, written))
        if len(matching) != 1:
            where = place.find(self._code)[0].node.where
            raise CannotRewrite(f"its {written[0].name} blocks can't be told apart, at {where}")
        return matching[0]

    def _removal(self, place: Place, step: Step) -> Task:
        def remove(code: Code) -> list[Code]:
            node = place.inside(step).find(code)[0].node
            return only(follow.edit(code, node, [blocks.removal(node)]))

        if step.key is None:
            return remove
        return reaching(partial(_collection, place, step), Goal((step.key,), None), self._along)

    def _addition(
        self, place: Place, name: str, item: Json, schema: Json, code: Code
    ) -> Iterator[Code]:
        def write(code: Code) -> list[Code]:
            node = place.find(code)[0].node
            return only(follow.edit(code, node, blocks.new_nested(node, name, item, schema)))

        loops = range(len(places.dynamic_blocks(place.find(code)[0], name)))
        rounds = (partial(self._round, place, Step(name, each), item, schema) for each in loops)
        yield from either(*rounds, write)(code)

    def _round(
        self, place: Place, loop: Step, item: Json, schema: Json, code: Code
    ) -> Iterator[Code]:
        """Yield the edits that give a dynamic block one more round."""
        collection = partial(_collection, place, loop)
        now = collection(code).value
        count = len(values.elements(now) or ())
        key = f"{loop.name}_{count + 1}" if isinstance(now, dict) else count
        inner = place.inside(Step(loop.name, loop.number, key))
        # The rest is most likely what the provider fills in.
        given = {name: value for name, value in item.items() if value and not is_empty(value)}

        def switch_on(edited: Code) -> list[Code]:
            written = collection(edited)
            if values.at(written.value, (key,)) is not values.FAILS:
                return [edited]
            if not isinstance(written.expr, Conditional):
                raise CannotRewrite(follow.obstacle(written.expr).reason)
            goal = Goal((), not written.scope.truth(written.expr.condition))
            return list(reaching(partial(_condition, place, loop), goal, self._along)(edited))

        tasks = _Editor(code, self._along).entries(inner, given, {}, schema)
        return in_turn([*tasks, switch_on], code)


def _likeness(one: Json, other: Json) -> int:
    return sum(values.agrees(other.get(name), value) for name, value in one.items())


def _argument(place: Place, name: str, code: Code) -> Written:
    body, scope = place.find(code)
    return Written(body.arguments[name].value, scope)


def _collection(place: Place, step: Step, code: Code) -> Written:
    body, scope = place.find(code)
    loop = places.dynamic_blocks(body, step.name)[step.number]
    return Written(loop.arguments["for_each"].value, scope)


def _condition(place: Place, step: Step, code: Code) -> Written:
    written = _collection(place, step, code)
    expr = written.expr
    return Written(expr.condition if isinstance(expr, Conditional) else expr, written.scope)


def _add_argument(place: Place, name: str, value: Any, code: Code) -> list[Code]:
    node = place.find(code)[0].node
    if not code.owns(node):
        raise CannotRewrite(f"the module has no way to set {name}, at {node.where}")
    return only(follow.added(code, node, name, value))


def _remove_argument(place: Place, name: str, code: Code) -> list[Code]:
    body = place.find(code)[0]
    node = body.arguments[name].node
    return only(follow.edit(code, node, blocks.without(body.node, node)))


def _all_default_tags(code: Code) -> list[Written]:
    return [
        Written(tags, Scope.of_root(code))
        for _, provider in code.root.blocks("provider", 1)
        for _, block in provider.blocks("default_tags")
        if (tags := block.get("tags"))
    ]


def _default_tags(number: int, code: Code) -> Written:
    return _all_default_tags(code)[number]


def _no_default_tags(code: Code) -> list[Code]:
    raise CannotRewrite("a tag comes from the provider, and the root has no default_tags to edit")
