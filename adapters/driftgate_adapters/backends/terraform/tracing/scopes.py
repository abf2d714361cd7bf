"""What names mean inside one instance of a module, and what expressions give there."""

import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from driftgate_adapters.backends.terraform.tracing import functions, units
from driftgate_adapters.backends.terraform.tracing.bodies import Body, Module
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
from driftgate_adapters.backends.terraform.tracing.values import (
    FAILS,
    UNKNOWN,
    Set,
    as_text,
    at,
    elements,
    is_known,
)


@dataclass(frozen=True)
class Written:
    """An expression, with the scope that it is written in."""

    expr: Expr
    scope: "Scope"

    @property
    def value(self) -> Any:
        return self.scope.evaluate(self.expr)


@dataclass(frozen=True)
class Bound:
    """A name that a loop defines."""

    value: Any
    # The collection and the key that the value is from. None for a key or an index.
    source: tuple[Written, Hashable] | None = None
    # Whether the element is under `.value`, as with `each`.
    is_pair: bool = False


@dataclass(frozen=True, eq=False)
class Scope:
    code: Code
    module: Module
    # The names of the module calls that lead here.
    calls: tuple[str, ...] = ()
    # The `module` block that made this instance, and the scope of its arguments.
    caller: tuple[Body, "Scope"] | None = None
    names: Mapping[str, Bound] = field(default_factory=dict)
    # Shared by all the scopes of one instance of a module.
    _memo: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def of_root(cls, code: Code) -> "Scope":
        return cls(code, code.root)

    def iterating(self, name: str, collection: Expr, key: Hashable) -> "Scope":
        """Return the scope in which `name.key` and `name.value` are those of one element."""
        written = Written(collection, self)
        bound = Bound({"key": key, "value": at(written.value, (key,))}, (written, key), True)
        return replace(self, names={**self.names, name: bound})

    def instance(self, block: Body, key: Hashable) -> "Scope":
        """Return the scope of the arguments of one instance of a resource or a module call."""
        if collection := block.get("for_each"):
            return self.iterating("each", collection, key)
        return replace(self, names={"count": Bound({"index": key})})

    def keys(self, block: Body) -> list[Any] | None:
        """Return the keys of a block's instances, or None if they aren't known."""
        if collection := block.get("for_each"):
            found = elements(self.evaluate(collection))
            return None if found is None else list(found)
        if counted := block.get("count"):
            count = self.evaluate(counted)
            return list(range(int(count))) if isinstance(count, int | float) else None
        return [None]

    def called(self, name: str, key: Hashable) -> "Scope | None":
        """Return the scope inside one instance of a module that this one calls."""
        calls, block = (*self.calls, name), self.module.declared("module").get((name,))
        files = self.code.layout.modules.get(".".join(calls))
        if block is None or files is None:
            return None
        if (calls, key) not in self._memo:
            caller = block, replace(self, names={}).instance(block, key)
            self._memo[calls, key] = Scope(self.code, self.code.module(files), calls, caller)
        found: Scope = self._memo[calls, key]
        return found

    def rounds(self, loop: For) -> Iterator[tuple[Any, "Scope"]]:
        """Yield each key of a `for` expression's collection, with the scope of that round."""
        for key, item in (elements(self.evaluate(loop.collection)) or {}).items():
            yield key, self.round(loop, key, item)

    def round(self, loop: For, key: Hashable, item: Any) -> "Scope":
        names = {loop.value_name: Bound(item, (Written(loop.collection, self), key))}
        if loop.key_name:
            names[loop.key_name] = Bound(key)
        return replace(self, names={**self.names, **names})

    def given(self, name: str) -> Written | None:
        """Return what the caller or a file gives for a variable."""
        if self.caller:
            block, scope = self.caller
            return Written(argument, scope) if (argument := block.get(name)) else None
        found = (file.get(name) for file in reversed(self.code.var_files))
        return next((Written(expr, self) for expr in found if expr), None) or self._input(name)

    def of_unit_file(self, path: Path) -> "Scope":
        """Return the scope inside one of a Terragrunt unit's files."""
        if path not in self._memo:
            self._memo[path] = Scope(self.code, self.code.module([path]))
        found: Scope = self._memo[path]
        return found

    def _input(self, name: str) -> Written | None:
        for path in units.with_inputs(self.code):
            if (inputs := self.code.file(path).get("inputs")) is None:
                continue
            key = Literal(inputs.node, name)
            written = Written(Index(inputs.node, inputs, key), self.of_unit_file(path))
            is_named = re.search(rf'\b{re.escape(name)}"?\s*[=:]', inputs.node.text)
            may_be_here = is_named or name in self.code.layout.from_environment
            if written.value is not FAILS and (written.value is not UNKNOWN or may_be_here):
                return written
        return None

    def _exposed(self, path: Path | None) -> Written | None:
        if path is None:
            return None
        return Written(units.exposed(self.code.file(path)), self.of_unit_file(path))

    def is_from_environment(self, name: str) -> bool:
        is_set = not self.caller and name in self.code.layout.from_environment
        return is_set and not self.given(name)

    def definition(self, expr: Expr) -> Written | None:
        """Return the expression behind a local, a module's output or another Terragrunt file."""
        match expr:
            case Call(name="read_terragrunt_config", args=(path, *_)):
                return self._exposed(units.file_named(self.code, path))
            case Index(base=Name(name="include"), key=Literal(value=name)) if (
                self.code.layout.unit_files and name in (included := units.includes(self.code))
            ):
                return self._exposed(included[name][0])
            case Index(base=Name(name="local"), key=Literal(value=name)):
                local = self.module.locals.get(name)
                return Written(local, replace(self, names={})) if local else None
            case Index(base=Index(base=Name(name="module"), key=Literal(value=call))):
                block = self.module.declared("module").get((call,))
                is_single = block and not (block.get("count") or block.get("for_each"))
                return self._output(call, None, expr.key) if is_single else None
            case Index(base=Index(base=Index(base=Name(name="module")) as calling, key=key)):
                if isinstance(index := self.evaluate(key), str | int):
                    return self._output(self.evaluate(calling.key), index, expr.key)
        return None

    def _output(self, call: str, key: Hashable, name: Expr) -> Written | None:
        inner = self.called(call, key)
        output = inner and inner.module.declared("output").get((str(self.evaluate(name)),))
        value = output and output.get("value")
        return Written(value, inner) if inner and value else None

    def evaluate(self, expr: Expr) -> Any:
        match expr:
            case Literal():
                return expr.value
            case Name():
                return self.names[expr.name].value if expr.name in self.names else UNKNOWN
            case Index():
                return self._reference(expr)
            case Call() if written := self.definition(expr):
                return written.value
            case Call(name=name, args=args) | Operation(operator=name, operands=args):
                return functions.evaluate(name, [self.evaluate(arg) for arg in args])
            case Conditional():
                condition = self.truth(expr.condition)
                if not isinstance(condition, bool):
                    return FAILS if condition is FAILS else UNKNOWN
                return self.evaluate(expr.then if condition else expr.otherwise)
            case Template():
                return functions.evaluate("join", ["", _list(map(self.evaluate, expr.parts))])
            case Tuple():
                return _list(map(self.evaluate, expr.items))
            case Object():
                pairs = ((self.evaluate(it.key), self.evaluate(it.value)) for it in expr.entries)
                return _map(list(pairs))
            case For():
                return self._loop(expr)
        return UNKNOWN

    def truth(self, condition: Expr) -> Any:
        """Evaluate a condition. A flag in a map of strings is text."""
        value = self.evaluate(condition)
        return value == "true" if value in ("true", "false") else value

    def _reference(self, expr: Index) -> Any:
        match expr:
            case Index(base=Name(name="var"), key=Literal(value=name)):
                if ("var", name) not in self._memo:
                    self._memo["var", name] = self._variable(name)
                return self._memo["var", name]
            case Index(base=Name(name="terraform" | "tofu"), key=Literal(value="workspace")):
                return self.code.layout.workspace
        if written := self.definition(expr):
            memo = written.scope._memo
            if written.expr not in memo:
                # Two modules may each use an output of the other.
                memo[written.expr] = UNKNOWN
                memo[written.expr] = written.value
            return memo[written.expr]
        key = self.evaluate(expr.key)
        return at(self.evaluate(expr.base), (UNKNOWN if isinstance(key, list | dict) else key,))

    def _variable(self, name: str) -> Any:
        declared = self.module.declared("variable").get((name,))
        if declared is None or self.is_from_environment(name) or self.is_sensitive(declared):
            return UNKNOWN
        given, default = self.given(name), declared.get("default")
        value = given.value if given else None
        if not given or (value is None and self._flag(declared, "nullable") is False):
            value = self.evaluate(default) if default else UNKNOWN
        return self._converted(value, declared.get("type"))

    def is_sensitive(self, variable: Body) -> bool:
        return bool(self._flag(variable, "sensitive") or self._flag(variable, "ephemeral"))

    def _flag(self, block: Body, name: str) -> Any:
        return self.evaluate(expr) if (expr := block.get(name)) else None

    def _converted(self, value: Any, kind: Expr | None) -> Any:
        """Return a value as a variable of this type has it, with optional attributes filled in."""
        match kind, value:
            case Call(name="optional", args=(inner, *default)), _:
                filled = self.evaluate(default[0]) if value is None and default else value
                return self._converted(filled, inner)
            case Call(name="object", args=(Object() as fields,)), dict():
                kinds = {self.evaluate(each.key): each.value for each in fields.entries}
                return {key: self._converted(value.get(key), kinds[key]) for key in kinds}
            case Call(name="map", args=(inner,)), dict():
                return {key: self._converted(item, inner) for key, item in value.items()}
            case Call(name="list" | "set" as name, args=(inner,)), list():
                items = [self._converted(item, inner) for item in value]
                return Set(items) if name == "set" else items
            case Name(name="string"), int() | float():
                return as_text(value)
        return value

    def _loop(self, loop: For) -> Any:
        collection = self.evaluate(loop.collection)
        if elements(collection) is None:
            return UNKNOWN if collection is UNKNOWN else FAILS
        pairs = []
        for _, scope in self.rounds(loop):
            is_kept = scope.evaluate(loop.condition) if loop.condition else True
            if not isinstance(is_kept, bool):
                return UNKNOWN
            if is_kept:
                pairs.append((loop.key and scope.evaluate(loop.key), scope.evaluate(loop.value)))
        return _map(pairs) if loop.key else _list(item for _, item in pairs)


def _list(items: Iterator[Any]) -> Any:
    found = list(items)
    return FAILS if FAILS in found else found


def _map(pairs: list[tuple[Any, Any]]) -> Any:
    if any(FAILS in pair for pair in pairs):
        return FAILS
    if not all(is_known(key) for key, _ in pairs):
        return UNKNOWN
    return {as_text(key): item for key, item in pairs}
