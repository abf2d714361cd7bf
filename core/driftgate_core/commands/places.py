"""Narrowing a verb to a target or an environment."""

import re

from driftgate_core.commands.call import Call
from driftgate_core.commands.params import Param, Subject

WHERE = Param(
    "target",
    "Only this target, or this environment.",
    placeholder="TARGET|ENV",
    subject=Subject.TARGET,
)


def sort_out_span(call: Call, place: str) -> None:
    """Let the arguments `span` and `place` come in either order. A place wins a word they share."""
    if call.request.given is not None:
        return
    words = [word for word in (call.value(place), call.value("span")) if word]
    # A number alone is a proposal's, and anything else that starts with one is meant as a span.
    spans = [
        each
        for each in words
        if re.fullmatch(r"[\d.]+ ?[a-z][\w. ]*", each, re.I) and not call.find_targets(each)
    ]
    places = [each for each in words if each not in spans]
    if len(spans) < 2 and len(places) < 2:
        call.args = {**call.args, place: places, "span": spans}
