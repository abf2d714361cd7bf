"""The `history` verb."""

from dataclasses import replace
from datetime import tzinfo
from zoneinfo import ZoneInfo

from driftgate_core.commands import params, time_range, views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.paging import Page
from driftgate_core.commands.params import Param, Shape, Subject
from driftgate_core.commands.places import sort_out_span
from driftgate_core.commands.time_range import TimeRange
from driftgate_core.errors import Code, Refusal
from driftgate_core.messages import rows
from driftgate_core.messages.message import Block, footnote
from driftgate_core.messages.reply import Reply
from driftgate_core.policy.later import timezone_of
from driftgate_core.ports.store.audit import HistoryFilter
from driftgate_core.text import as_id

_LONGEST_DAYS = 3650


@handler(
    Param(
        "of",
        "Only this target's, environment's or proposal's.",
        placeholder="TARGET|ENV|ID",
        subject=Subject.TARGET,
    ),
    Param("span", "How far back, such as 12h."),
    Param(
        "since",
        "From when, in your time zone: 22:00, yesterday 22:00 or 2025-01-07.",
        Shape.TEXT,
        option=True,
        placeholder="TIME",
    ),
    Param("until", "Up to when, such as 06:00.", Shape.TEXT, option=True, placeholder="TIME"),
    params.PAGE,
)
async def handle(call: Call) -> Reply:
    sort_out_span(call, "of")
    word, zone = call.value("of"), ZoneInfo(timezone_of(call.actor, call.ctx.estate))
    during = _time_range(call, zone)
    wanted = replace(await _filter_for(call, word), since=during.since, until=during.until)
    page = Page.of(call, "history", word, *during.as_options(), always=True)
    async with call.ctx.store.read() as reader:
        events = await reader.audit.history(wanted, page.offset, page.limit)
    estate, ranged = call.ctx.estate, during != TimeRange()
    empty = "No events in that time." if ranged else "No events yet."
    reply = page.reply("events", events, lambda each: rows.event(each, estate), views.event, empty)
    if not ranged:
        return reply
    blocks = (*reply.message.blocks, _as_read(during, zone))
    data = {**reply.data, "since": views.moment(during.since), "until": views.moment(during.until)}
    return replace(reply, message=replace(reply.message, blocks=blocks), data=data)


def _time_range(call: Call, zone: tzinfo) -> TimeRange:
    now = call.ctx.clock.now()
    during = time_range.read(call.value("since"), call.value("until"), now, zone)
    if not call.value("span"):
        return during
    if during.since:
        raise Refusal(Code.USAGE, "Give a span such as 12h, or --since, but not both.")
    start = (during.until or now) - call.span("span", "How far back?", _LONGEST_DAYS)
    return replace(during, since=start.replace(microsecond=0))


def _as_read(during: TimeRange, zone: tzinfo) -> Block:
    since, until = (
        moment and f"{moment.astimezone(zone):%-d %b %Y %H:%M}"
        for moment in (during.since, during.until)
    )
    return footnote(f"From {since or 'the start'} to {until or 'now'}, {zone} time")


async def _filter_for(call: Call, word: str) -> HistoryFilter:
    names: list[str | None] = [*call.targets, *call.absent]
    if not word:
        # An event with no target could be about any environment.
        sees_all = len(call.environments) == len(call.ctx.estate.environments)
        return HistoryFilter([*names, None] if sees_all else names, call.environments)
    if environment := call.as_environment(word):
        return HistoryFilter(call.scopes_in(environment), [environment])
    if not await call.find_name(word) and (number := as_id(word)):
        async with call.ctx.store.read() as reader:
            proposal = await reader.proposals.get(number)
        if proposal is None or proposal.target not in names:
            raise await call.no_proposal(number)
        return HistoryFilter(names, proposal=number)
    return HistoryFilter([await call.name(word)])
