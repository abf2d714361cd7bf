"""Reaching goals one after another, each with its candidate edits in order."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice

from driftgate_adapters.backends.terraform.tracing import places
from driftgate_adapters.backends.terraform.tracing.code import Code
from driftgate_adapters.backends.terraform.tracing.follow import (
    Goal,
    Obstacle,
    follow,
    merged,
    obstacle,
)
from driftgate_adapters.backends.terraform.tracing.scopes import Written
from driftgate_adapters.backends.terraform.tracing.values import FAILS, UNKNOWN, at, may_be
from driftgate_adapters.editing.text import CannotRewrite

# Gives the candidates for one step, best first, or raises `CannotRewrite`.
Task = Callable[[Code], Iterable[Code]]
# The resources that an edit may change: to these live values or, with None, in any way.
Along = Mapping[str, Mapping[str, object] | None]
_MOST_WAYS = 60


def in_turn(tasks: Sequence[Task], code: Code) -> Iterator[Code]:
    """Yield the ways to do all the tasks, each of which edits what the one before left."""
    if not tasks:
        yield code
        return
    for edited in tasks[0](code):
        yield from in_turn(tasks[1:], edited)


def either(*tasks: Task) -> Task:
    """Return a task with the candidates of all of these. If none has any, the first says why."""

    def run(code: Code) -> Iterator[Code]:
        errors = []
        for task in tasks:
            try:
                yield from task(code)
            except CannotRewrite as error:
                errors.append(error)
        if len(errors) == len(tasks):
            raise errors[0]

    return run


def only(found: Code | Obstacle) -> list[Code]:
    if isinstance(found, Obstacle):
        raise CannotRewrite(found.reason)
    return [found]


def reaching(locate: Callable[[Code], Written], goal: Goal, along: Along) -> Task:
    """Return the task of reaching a goal."""

    def run(code: Code) -> list[Code]:
        written = locate(code)
        now = at(written.value, goal.keys)
        if now is not UNKNOWN and _is_reached(now, goal):
            # The edit for another resource did it.
            return [code]
        found = list(islice(follow(written.expr, written.scope, goal), _MOST_WAYS))
        found += merged(written, goal)
        distinct = {str(each.edited): each for each in found if isinstance(each, Code)}
        before = written.value
        likely = [
            each for each in distinct.values() if _may_reach(before, locate(each).value, goal)
        ]
        if not likely:
            obstacles = (each for each in found if isinstance(each, Obstacle))
            raise CannotRewrite(next(obstacles, obstacle(written.expr)).reason)
        # Each failure costs a plan.
        return sorted(likely, key=lambda each: len(likely) > 1 and disturbs(code, each, along))

    return run


def _may_reach(before: object, after: object, goal: Goal) -> bool:
    old, new = at(before, goal.keys[:-1]), at(after, goal.keys[:-1])
    if goal.keys and goal.value is None and isinstance(old, list) and isinstance(new, list):
        # The next item takes the place of one that is removed.
        return len(new) < len(old)
    return may_be(at(after, goal.keys), goal.value)


def _is_reached(now: object, goal: Goal) -> bool:
    if now is FAILS or now is None:
        return goal.value is None
    return now == goal.value or (not isinstance(now, list | dict) and may_be(now, goal.value))


def disturbs(code: Code, edited: Code, along: Along) -> bool:
    """Whether an edit seems to give another resource a value that it doesn't have."""
    before, after = places.arguments_by_address(code), places.arguments_by_address(edited)
    for address in {*before, *after}:
        old, new, live = before.get(address), after.get(address), along.get(address, {})
        if old == new or live is None:
            continue
        if old is None or new is None or not live:
            return True
        if any(old.get(name) != it and not may_be(it, live.get(name)) for name, it in new.items()):
            return True
    return False
