"""Following an expression back to the places where an edit would give it another value."""

import json
import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from driftgate_adapters.backends.terraform import blocks, hcl
from driftgate_adapters.backends.terraform.hcl import Node
from driftgate_adapters.backends.terraform.tracing import functions, values
from driftgate_adapters.backends.terraform.tracing.code import Code
from driftgate_adapters.backends.terraform.tracing.expressions import (
    Call,
    Conditional,
    Expr,
    For,
    Index,
    Literal,
    Name,
    Object,
    Operation,
    Template,
    Tuple,
)
from driftgate_adapters.backends.terraform.tracing.scopes import Scope, Written
from driftgate_adapters.backends.terraform.tracing.values import (
    DOCUMENT,
    FAILS,
    UNKNOWN,
    Keys,
    at,
    is_known,
    may_be,
)
from driftgate_adapters.editing.text import Splice
from driftgate_core.text import clip

# What these give is their one argument, near enough for a plan to judge.
_CONVERTING = (
    *("tobool", "tolist", "tomap", "tonumber", "toset", "tostring"),
    *("compact", "distinct", "sort", "lower", "upper", "title", "trimspace"),
)


@dataclass(frozen=True)
class Goal:
    """The value that a part of an expression should have. None takes that part away."""

    keys: Keys
    value: Any
    # What the plan has there now.
    old: Any = None

    def under(self, *keys: Hashable) -> "Goal":
        return replace(self, keys=(*keys, *self.keys))

    @property
    def inner(self) -> "Goal":
        return replace(self, keys=self.keys[1:])

    @property
    def removes_entry(self) -> bool:
        return self.value is None and len(self.keys) == 1

    def applied_to(self, whole: Any) -> Any:
        return values.with_value(whole, self.keys, self.value)


@dataclass(frozen=True)
class Obstacle:
    """Why one way back ends without an edit."""

    reason: str


Found = Iterator[Code | Obstacle]


def obstacle(expr: Expr) -> Obstacle:
    shown = clip(" ".join(expr.node.text.split()), 80)
    # A literal in it might be a secret that no plan marks.
    shown = re.sub(r'(?s)(?<!\[)".*|<<.*', "…", shown)
    what = "a template" if shown == "…" else shown
    return Obstacle(f"its value comes from {what}, at {expr.node.where}")


def edit(code: Code, node: Node, splices: list[Splice]) -> Code | Obstacle:
    if not code.owns(node):
        return Obstacle(f"a module sets it, at {node.where}, and modules are never edited")
    if node.inside:
        return Obstacle(f"it is set by an expression inside a JSON string, at {node.where}")
    return code.spliced(node, splices)


def follow(expr: Expr, scope: Scope, goal: Goal) -> Found:
    """Yield the edits that may reach the goal, the likeliest first."""
    match expr:
        case Literal():
            yield from _replaced(expr, scope, goal)
        case Object():
            yield from _object(expr, scope, goal)
        case Tuple():
            yield from _item(expr, scope, goal) if goal.keys else _items(expr, scope, goal)
        case Name():
            yield from _name(expr, scope, goal)
        case Index(base=Name(name="var"), key=Literal(value=name)):
            yield from _variable(expr, name, scope, goal)
        case Index():
            yield from _index(expr, scope, goal)
        case Conditional():
            yield from _conditional(expr, scope, goal)
        case Call() if written := scope.definition(expr):
            yield from _in(written, goal)
        case Call():
            yield from _call(expr, scope, goal)
        case Operation() if not goal.keys:
            yield from _operation(expr, scope, goal)
        case Template() if not goal.keys and isinstance(goal.value, str):
            yield from _template(expr, scope, goal)
        case For():
            yield from _loop(expr, scope, goal)
        case _:
            yield obstacle(expr)


def _in(written: Written, goal: Goal) -> Found:
    return follow(written.expr, written.scope, goal)


def _is_constant(expr: Expr) -> bool:
    match expr:
        case Tuple():
            return all(map(_is_constant, expr.items))
        case Object():
            return all(_is_constant(it.key) and _is_constant(it.value) for it in expr.entries)
    return isinstance(expr, Literal)


def _replaced(expr: Expr, scope: Scope, goal: Goal) -> Found:
    old = scope.evaluate(expr)
    new = goal.applied_to(old)
    if not _is_constant(expr) or not is_known(new):
        yield obstacle(expr)
        return
    # A provider may keep a number or a flag as text. The author's way of writing it comes first.
    is_typed = isinstance(old, int) and re.fullmatch(r"true|false|0|-?[1-9][0-9]*", str(new))
    for value in [json.loads(new), new] if is_typed and isinstance(new, str) else [new]:
        yield edit(scope.code, expr.node, [blocks.replacement(expr.node, value)])


def added(code: Code, owner: Node, name: str, value: Any) -> Code | Obstacle:
    if not is_known(value):
        return Obstacle(f"{name} would have to be written out in full, at {owner.where}")
    return edit(code, owner, blocks.new_entry(owner, name, value))


def _object(expr: Object, scope: Scope, goal: Goal) -> Found:
    if not goal.keys:
        yield from _replaced(expr, scope, goal)
        return
    key = goal.keys[0]
    entry = next((each for each in expr.entries if scope.evaluate(each.key) == key), None)
    if entry and goal.removes_entry:
        yield edit(scope.code, expr.node, blocks.without(expr.node, entry.node))
    elif entry:
        yield from follow(entry.value, scope, goal.inner)
    elif isinstance(key, str) and goal.value is not None:
        yield added(scope.code, expr.node, key, goal.inner.applied_to(None))
    else:
        yield obstacle(expr)


def _item(expr: Tuple, scope: Scope, goal: Goal) -> Found:
    key = goal.keys[0]
    if isinstance(key, str):
        # In a set, an item is its own key.
        item = next((each for each in expr.items if scope.evaluate(each) == key), None)
        is_next = goal.value == key
    else:
        item, is_next = dict[Hashable, Expr](enumerate(expr.items)).get(key), key == len(expr.items)
    new = goal.inner.applied_to(None)
    if item and goal.removes_entry:
        yield edit(scope.code, expr.node, blocks.without(expr.node, item.node))
    elif item:
        yield from follow(item, scope, goal.inner)
    elif is_next and goal.value is not None and is_known(new):
        yield edit(scope.code, expr.node, blocks.new_items(expr.node, [new], []))
    else:
        yield obstacle(expr)


def _items(expr: Tuple, scope: Scope, goal: Goal) -> Found:
    """Edit a list item by item, which keeps its comments and references. Else write it anew."""
    if isinstance(goal.value, list) and isinstance(goal.old, list):
        removed, new = values.difference(goal.old, goal.value)
        written = [(item, scope.evaluate(item)) for item in expr.items]
        gone = [
            item
            for item, value in written
            if value is not UNKNOWN and any(may_be(value, each) for each in removed)
        ]
        if len(gone) == len(removed) == len(new) == 1 and goal.old.index(
            removed[0]
        ) == goal.value.index(new[0]):
            yield from follow(gone[0], scope, Goal((), new[0], removed[0]))
        if len(gone) == len(removed) and (gone or new) and len(gone) < len(written):
            nodes = [item.node for item in gone]
            yield edit(scope.code, expr.node, blocks.new_items(expr.node, new, nodes))
    yield from _replaced(expr, scope, goal)


def _name(expr: Name, scope: Scope, goal: Goal) -> Found:
    bound = scope.names.get(expr.name)
    if bound and bound.source and (not bound.is_pair or goal.keys[:1] == ("value",)):
        collection, key = bound.source
        yield from _in(collection, (goal.inner if bound.is_pair else goal).under(key))
    else:
        yield obstacle(expr)


def _index(expr: Index, scope: Scope, goal: Goal) -> Found:
    if written := scope.definition(expr):
        yield from _in(written, goal)
        return
    key = scope.evaluate(expr.key)
    if not isinstance(key, str | int):
        yield obstacle(expr)
        return
    for found in follow(expr.base, scope, goal.under(key)):
        # The whole reference says more than its first word does.
        yield obstacle(expr) if found == obstacle(expr.base) else found


def _variable(expr: Expr, name: str, scope: Scope, goal: Goal) -> Found:
    code, declared = scope.code, scope.module.declared("variable").get((name,))
    if declared is None:
        yield obstacle(expr)
        return
    if scope.is_sensitive(declared):
        yield Obstacle(f"var.{name} is secret, at {declared.node.where}")
        return
    if scope.is_from_environment(name):
        yield Obstacle(f"var.{name}, at {expr.node.where}, is set by TF_VAR_{name}")
        return
    given, default = scope.given(name), declared.get("default")
    source = given or (default and Written(default, scope))
    whole = goal.applied_to(source.value if source else UNKNOWN)
    if scope.caller and not given:
        yield added(code, scope.caller[0].node, name, whole)
        return
    yield from _in(source, goal) if source else [obstacle(expr)]
    if not scope.caller:
        yield from _overridden(name, scope, whole)
    elif given:
        yield from merged(given, goal)


def merged(written: Written, goal: Goal) -> Found:
    """Override one key where a map is used, as others may share the map itself."""
    node, code = written.expr.node, written.scope.code
    is_one_key = len(goal.keys) == 1 and isinstance(goal.keys[0], str) and goal.value is not None
    is_reference = isinstance(written.expr, Index) and isinstance(written.value, dict)
    if is_one_key and is_reference and code.owns(node) and not node.inside:
        entry = hcl.written(goal.applied_to(None), on_one_line=True)
        yield code.spliced(node, [(node.start, node.end, f"merge({node.text}, {entry})")])


def _overridden(name: str, scope: Scope, value: Any) -> Found:
    """Set a root's variable in the target's own file, as others may share where it is set now."""
    code = scope.code
    for path in code.layout.unit_files[:1]:
        inputs, inner = code.file(path).get("inputs"), scope.of_unit_file(path)
        if inputs is None:
            yield added(code, code.file(path).node, "inputs", {name: value})
        elif is_known(value):
            literal = _last_literal(inputs)
            if literal and at(inner.evaluate(literal), (name,)) is FAILS:
                yield added(code, literal.node, name, value)
            elif literal is None:
                entry = hcl.written({name: blocks.require_public(value)})
                merged = f"merge({inputs.node.text}, {entry})"
                yield edit(code, inputs.node, [(inputs.node.start, inputs.node.end, merged)])
    if code.var_files and not code.var_files[-1].get(name):
        yield added(code, code.var_files[-1].node, name, value)


def _last_literal(expr: Expr) -> Object | None:
    """Return the object that has the last word in a map, if it is written right there."""
    last = expr.args[-1] if isinstance(expr, Call) and expr.name == "merge" else expr
    return last if isinstance(last, Object) else None


def _conditional(expr: Conditional, scope: Scope, goal: Goal) -> Found:
    condition = scope.truth(expr.condition)
    taken, other = (
        (expr.otherwise, expr.then) if condition is False else (expr.then, expr.otherwise)
    )
    instead = at(scope.evaluate(other), goal.keys)
    if isinstance(condition, bool) and instead is not UNKNOWN and may_be(instead, goal.value):
        yield from follow(expr.condition, scope, Goal((), not condition, condition))
    yield from follow(taken, scope, goal)
    # As in `var.x != null ? var.x : 1`, the edit may itself change which branch is taken.
    yield from follow(other, scope, goal)


def _call(expr: Call, scope: Scope, goal: Goal) -> Found:
    match expr.name, expr.args:
        case "try" | "coalesce" | "coalescelist", choices:
            yield from _first_of(expr, choices, scope, goal)
        case "lookup", (collection, key, *default):
            yield from _first_of(expr, (Index(expr.node, collection, key), *default), scope, goal)
        case "merge", maps if goal.keys:
            yield from _merge(maps, scope, goal)
        case "concat", lists:
            yield from _concat(expr, lists, scope, goal)
        case "element", (items, position):
            index, found = scope.evaluate(position), scope.evaluate(items)
            if not isinstance(index, int):
                yield obstacle(expr)
                return
            yield from follow(items, scope, goal.under(index))
            if isinstance(found, list) and 0 < len(found) <= index:
                yield from follow(items, scope, goal.under(index % len(found)))
        case "length", (items,) if isinstance(found := scope.evaluate(items), list):
            is_one_less = not goal.keys and goal.value == len(found) - 1
            last = Goal((len(found) - 1,), None)
            yield from follow(items, scope, last) if is_one_less else [obstacle(expr)]
        case "one", (items,):
            yield from follow(items, scope, goal.under(0))
        case "flatten", (Tuple(items=(only,)),):
            # Modules use this to take either one object or a list of them.
            is_list = isinstance(scope.evaluate(only), list) and bool(scope.evaluate(only))
            yield from follow(only, scope, goal if is_list or not goal.keys else goal.inner)
        case "jsonencode", (document,) if goal.keys[:1] == (DOCUMENT,):
            yield from follow(document, scope, goal.inner)
        case "split" | "join", (Literal(value=str(separator)), inner) if not goal.keys:
            yield from _separated(expr, separator, Written(inner, scope), goal)
        case name, (inner,) if name in (*_CONVERTING, "flatten"):
            yield from follow(inner, scope, goal)
        case _:
            yield obstacle(expr)


def _separated(expr: Call, separator: str, inner: Written, goal: Goal) -> Found:
    if expr.name == "split" and isinstance(goal.value, list):
        yield from _in(inner, Goal((), separator.join(map(values.as_text, goal.value))))
    elif expr.name == "join" and isinstance(goal.value, str) and separator:
        yield from _in(inner, Goal((), goal.value.split(separator), inner.value))
    else:
        yield obstacle(expr)


def _first_of(expr: Call, choices: tuple[Expr, ...], scope: Scope, goal: Goal) -> Found:
    """Follow the choices up to the one that is taken. An earlier one is the more specific."""
    skipped = functions.SKIPPED[expr.name]
    current = scope.evaluate(expr)
    # A choice that gives nothing now has to give the whole value.
    whole = goal.applied_to(current)
    for choice in choices:
        value = scope.evaluate(choice)
        if value not in skipped:
            yield from follow(choice, scope, goal)
            if value is not UNKNOWN:
                return
        elif not current or current is FAILS:
            yield from follow(choice, scope, goal)
        elif is_known(whole):
            yield from follow(choice, scope, Goal((), whole))


def _merge(maps: tuple[Expr, ...], scope: Scope, goal: Goal) -> Found:
    """Follow the map that has the key, and then those that could override it."""
    later = []
    for each in reversed(maps):
        value = scope.evaluate(each)
        if isinstance(value, dict) and goal.keys[0] in value:
            yield from follow(each, scope, goal)
            whole = goal.inner.applied_to(at(value, goal.keys[:1]))
            goal = Goal(goal.keys[:1], whole)
            break
        later.append(each)
    for each in later:
        yield from follow(each, scope, goal)


def _concat(expr: Call, lists: tuple[Expr, ...], scope: Scope, goal: Goal) -> Found:
    parts = [(each, scope.evaluate(each)) for each in lists]
    if goal.keys and isinstance(index := goal.keys[0], int):
        for each, items in parts:
            if not isinstance(items, list) or index < 0:
                break
            if index <= len(items):
                yield from follow(each, scope, goal.inner.under(index))
            index -= len(items)
    elif not goal.keys and isinstance(goal.value, list):
        removed, new = values.difference(goal.old or [], goal.value)
        for each, items in reversed(parts):
            if isinstance(items, list) and is_known(items):
                kept = [item for item in items if not any(may_be(item, it) for it in removed)]
                yield from follow(each, scope, Goal((), [*kept, *new], items))
    yield obstacle(expr)


def _operation(expr: Operation, scope: Scope, goal: Goal) -> Found:
    value = goal.value
    if expr.operator in ("!", "&&", "||") and isinstance(value, bool):
        wanted = not value if expr.operator == "!" else value
        for operand in reversed(expr.operands):
            yield from follow(operand, scope, Goal((), wanted))
    elif expr.operator in ("*", "+") and isinstance(value, int):
        operand, other = expr.operands
        # In `7 * 86400` and `86400 * var.days`, the larger number is a unit.
        if isinstance(operand, Literal) and not isinstance(other, Literal | Operation):
            operand, other = other, operand
        known = scope.evaluate(other)
        if isinstance(known, int) and expr.operator == "+":
            yield from follow(operand, scope, Goal((), value - known))
        elif isinstance(known, int) and known and value % known == 0:
            yield from follow(operand, scope, Goal((), value // known))
    yield obstacle(expr)


def _template(expr: Template, scope: Scope, goal: Goal) -> Found:
    parts = [scope.evaluate(part) for part in expr.parts]
    for index, part in enumerate(expr.parts):
        sides = parts[:index], parts[index + 1 :]
        if not isinstance(part, Literal) and is_known(list(sides)):
            before, after = (re.escape("".join(map(values.as_text, side))) for side in sides)
            if found := re.fullmatch(f"{before}(.*){after}", goal.value, re.S):
                yield from follow(part, scope, Goal((), found[1]))
    yield obstacle(expr)


def _loop(loop: For, scope: Scope, goal: Goal) -> Found:
    if not goal.keys:
        is_filter = isinstance(loop.value, Name) and loop.value.name == loop.value_name
        if is_filter and isinstance(goal.value, list):
            yield from follow(loop.collection, scope, goal)
        yield obstacle(loop)
        return
    wanted, kept = goal.keys[0], 0
    for key, inner in scope.rounds(loop):
        if loop.condition and inner.evaluate(loop.condition) is False:
            continue
        made = inner.evaluate(loop.key) if loop.key else kept
        if wanted in (made, str(made)):
            if goal.removes_entry:
                yield from follow(loop.collection, scope, Goal((key,), None))
            else:
                yield from follow(loop.value, inner, goal.inner)
            return
        kept += 1
    collection = scope.evaluate(loop.collection)
    if goal.value is not None:
        key = len(collection) if isinstance(collection, list) else wanted
        inner = scope.round(loop, key, FAILS)
        yield from follow(loop.value, inner, goal.inner)
    yield obstacle(loop)
