"""The `report` verb."""

from driftgate_core.commands import views
from driftgate_core.commands.call import Call
from driftgate_core.commands.handler import handler
from driftgate_core.commands.params import Param
from driftgate_core.commands.places import WHERE, sort_out_span
from driftgate_core.messages import report as report_text
from driftgate_core.messages.reply import Reply
from driftgate_core.text import some
from driftgate_core.workflows.notify.report import compile_report

_LONGEST_DAYS = 366


@handler(Param("span", "Over how long, such as 30d. A week by default."), WHERE)
async def handle(call: Call) -> Reply:
    sort_out_span(call, "target")
    word = call.value("target")
    span = call.span("span", "Over how long?", _LONGEST_DAYS, "7d")
    names = await call.chosen_scopes(word)
    about = (call.as_environment(word) or names[0]) if word else some(list(call.environments), 3)
    async with call.ctx.store.read() as reader:
        report = await compile_report(reader, names, call.ctx.clock.now(), span)
    message = report_text.report(report, about, call.ctx.estate)
    return Reply(message, {"report": views.report(report)})
