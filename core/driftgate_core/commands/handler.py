"""How a file in `handlers/` declares what its verb takes and does."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from driftgate_core.commands.call import Call
from driftgate_core.commands.params import Param, Signature
from driftgate_core.commands.verbs import Verb
from driftgate_core.messages.reply import Reply

_Function = Callable[[Call], Awaitable[Reply]]


@dataclass(frozen=True)
class Handler(Signature):
    run: _Function


def handler(
    *params: Param, asks: bool = False, proposes: bool = False, scans: bool = False
) -> Callable[[_Function], Handler]:
    return lambda run: Handler(params, asks, proposes, scans, run)


def handler_of(verb: Verb) -> _Function:
    assert isinstance(verb.signature, Handler), "@handler makes it one"
    return verb.signature.run
