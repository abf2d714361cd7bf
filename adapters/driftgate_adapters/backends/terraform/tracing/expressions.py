"""HCL expressions as trees, each part with its place in the file."""

import json
import re
import textwrap
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from driftgate_adapters.backends.terraform import hcl
from driftgate_adapters.backends.terraform.hcl import Node

# From the loosest to the tightest.
_PRECEDENCE = (("||",), ("&&",), ("==", "!="), ("<", "<=", ">", ">="), ("+", "-"), ("*", "/", "%"))
_OPERATOR = re.compile(r"\|\||&&|[=!<>]=|[-+*/%<>!?:()]")
_GROUPS = ("expression", "operation", "unary_operation", "binary_operation", "conditional")


@dataclass(frozen=True, eq=False)
class Expr:
    """An expression. One of no narrower class, such as a splat, can't be followed."""

    node: Node


@dataclass(frozen=True, eq=False)
class Literal(Expr):
    value: Any


@dataclass(frozen=True, eq=False)
class Name(Expr):
    name: str


@dataclass(frozen=True, eq=False)
class Index(Expr):
    """`base[key]` or `base.key`."""

    base: Expr
    key: Expr


@dataclass(frozen=True, eq=False)
class Call(Expr):
    name: str
    args: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Conditional(Expr):
    condition: Expr
    then: Expr
    otherwise: Expr


@dataclass(frozen=True, eq=False)
class Operation(Expr):
    operator: str
    operands: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Template(Expr):
    parts: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Entry:
    """An argument of a block, or an element of an object."""

    node: Node
    key: Expr
    value: Expr


@dataclass(frozen=True, eq=False)
class Object(Expr):
    entries: tuple[Entry, ...]


@dataclass(frozen=True, eq=False)
class Tuple(Expr):
    items: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class For(Expr):
    key_name: str | None
    value_name: str
    collection: Expr
    # None where it makes a list.
    key: Expr | None
    value: Expr
    condition: Expr | None


def read(node: Node) -> Expr:
    try:
        return _conditional(deque(_tokens(node)))
    except (IndexError, ValueError):
        # The grammar doesn't know all that the tools accept.
        return Expr(node)


def entry(node: Node) -> Entry:
    first = node.parts[0]
    is_bare = re.fullmatch(r"[\w-]+", first.text)
    key = Literal(first, first.text) if is_bare else read(first)
    return Entry(node, key, read(node.of("expression")[-1]))


def _tokens(node: Node) -> Iterator[Node | str]:
    """Yield terms and operators in a row. The grammar's own grouping ignores precedence."""
    position = node.start
    for part in node.parts:
        yield from _OPERATOR.findall(node.source, position, part.start)
        if part.kind in _GROUPS:
            yield from _tokens(part)
        elif part.kind != "comment":
            yield part
        position = part.end
    yield from _OPERATOR.findall(node.source, position, node.end)


def _span(first: Node, last: Node) -> Node:
    return replace(first, kind="expression", end=last.end, parts=())


def _conditional(tokens: deque[Node | str]) -> Expr:
    condition = _binary(tokens, 0)
    if not tokens or tokens[0] != "?":
        return condition
    tokens.popleft()
    then = _conditional(tokens)
    tokens.popleft()
    otherwise = _conditional(tokens)
    return Conditional(_span(condition.node, otherwise.node), condition, then, otherwise)


def _binary(tokens: deque[Node | str], level: int) -> Expr:
    if level == len(_PRECEDENCE):
        return _term(tokens)
    left = _binary(tokens, level + 1)
    while tokens and tokens[0] in _PRECEDENCE[level]:
        operator, right = str(tokens.popleft()), _binary(tokens, level + 1)
        left = Operation(_span(left.node, right.node), operator, (left, right))
    return left


def _term(tokens: deque[Node | str]) -> Expr:
    token = tokens.popleft()
    if isinstance(token, Node):
        term = _primary(token.core)
    elif token == "(":
        term = _conditional(tokens)
        tokens.popleft()
    else:
        return _unary(token, _term(tokens))
    while tokens and isinstance(step := tokens[0], Node):
        tokens.popleft()
        term = _step(term, step)
    return term


def _unary(operator: str, operand: Expr) -> Expr:
    node = replace(operand.node, start=operand.node.source.rindex(operator, 0, operand.node.start))
    if operator == "-" and isinstance(operand, Literal) and isinstance(operand.value, int | float):
        return Literal(node, -operand.value)
    return Operation(node, operator, (operand,))


def _step(base: Expr, step: Node) -> Expr:
    node = _span(base.node, step)
    if step.kind == "get_attr":
        return Index(node, base, Literal(step, step.labels[0]))
    if step.kind != "index":
        return Expr(node)
    inner = step.parts[0].of("expression")
    return Index(node, base, read(inner[0]) if inner else Literal(step, int(step.text[1:])))


def _primary(node: Node) -> Expr:
    match node.kind:
        case "numeric_lit" | "bool_lit" | "null_lit":
            return Literal(node, json.loads(node.text))
        case "string_lit" if node.is_json:
            return _json_string(node)
        case "string_lit" | "quoted_template" | "heredoc_template":
            return _template(node)
        case "variable_expr":
            return Name(node, node.text)
        case "tuple":
            return Tuple(node, tuple(map(read, node.of("expression"))))
        case "object":
            return Object(node, tuple(map(entry, node.of("object_elem"))))
        case "function_call":
            lists = node.of("function_arguments")
            if any(each.of("ellipsis") for each in lists):
                return Expr(node)
            args = (arg for each in lists for arg in each.of("expression"))
            return Call(node, node.labels[0], tuple(map(read, args)))
        case "for_expr" if not node.parts[0].of("ellipsis"):
            return _for(node.parts[0])
    return Expr(node)


def _for(node: Node) -> For:
    (intro,) = node.of("for_intro")
    *key_name, value_name = intro.labels
    *key, value = map(read, node.of("expression"))
    conditions = (read(each.of("expression")[0]) for each in node.of("for_cond"))
    return For(
        node,
        next(iter(key_name), None),
        value_name,
        read(intro.of("expression")[0]),
        next(iter(key), None),
        value,
        next(conditions, None),
    )


def _template(node: Node) -> Expr:
    holes = node.of("template_interpolation")
    if node.of("template_directive") or (holes and node.kind == "heredoc_template"):
        return Expr(node)
    if node.kind == "heredoc_template":
        opening, *lines, _ = node.text.splitlines(keepends=True)
        body = textwrap.dedent("".join(lines)) if opening.startswith("<<-") else "".join(lines)
        return Literal(node, hcl.unescaped(body))

    def between(start: int, end: int) -> Literal:
        return Literal(node, hcl.unescaped(json.loads(f'"{node.source[start:end]}"', strict=False)))

    parts, position = list[Expr](), node.start + 1
    for hole in holes:
        parts += [between(position, hole.start), read(hole.of("expression")[0])]
        position = hole.end
    parts.append(between(position, node.end - 1))
    if not holes:
        return parts[0]
    kept = [part for part in parts if not (isinstance(part, Literal) and part.value == "")]
    return kept[0] if len(kept) == 1 else Template(node, tuple(kept))


def _json_string(node: Node) -> Expr:
    value = json.loads(node.text)
    if not node.has_templates or not re.search(r"(?<![$%])[$%]\{", value):
        return Literal(node, hcl.unescaped(value) if node.has_templates else value)
    # As HCL, the quotes inside `${…}` are written plainly.
    pieces = re.split(r"(\$\{(?:[^{}]|\{[^{}]*\})*\})", value)
    quoted = (
        piece if piece.startswith("${") else json.dumps(piece, ensure_ascii=False)[1:-1]
        for piece in pieces
    )
    inner = hcl.parse("", f'value = "{"".join(quoted)}"', inside=node).entries.get("value")
    return entry(inner).value if inner else Expr(node)
