"""How each part reads on the card for a whole cutover."""

from driftgate_adapters.backends.service.cutover.parts import DnsPart, MigratePart
from driftgate_adapters.backends.service.cutover.previews import Preview
from driftgate_core.errors import BackendError
from driftgate_core.messages import plan_text
from driftgate_core.messages.coverage import not_checked
from driftgate_core.model.envelope import Reversibility
from driftgate_core.model.plan import Plan, Section
from driftgate_core.text import some

_MARK = "POINT OF NO RETURN"
_PREFACE_LINES = 3


def of_preparation(title: str, preview: Preview, *, is_covered: bool) -> Section:
    part, plan = preview.part, preview.plan
    sentences, brief, detail = [], "", ""
    if not is_covered:
        why = preview.set_apart or "an earlier part does"
        sentences.append(f"Needs another approval, since {why}.")
    if preview.problem:
        sentences += ["Can't be previewed yet, so it has no diff.", part.outline(preview.hosts)]
        brief = detail = preview.problem
    elif plan is None:
        sentences.append(f"Nothing to change now.{not_checked(part.gaps)}")
    else:
        sentences += _about(plan)
        brief, detail = _brief(plan), plan_text.whole(plan)
    return Section(title, part.context.redacted(" ".join(sentences)), brief, detail)


def _about(plan: Plan) -> list[str]:
    sentences = [f"Take care: {plan.caution}"] if plan.caution else []
    sentences.append(plan.reach)
    if plan.unchecked:
        sentences.append(f"Runs without a preview: {some(plan.unchecked, 3)}.")
    if plan.side_effects:
        sentences.append(f"Also runs: {some([each.address for each in plan.side_effects], 3)}.")
    return sentences


def _brief(plan: Plan) -> str:
    if plan.script is None:
        return plan_text.short(plan.changes)
    preface = plan.script.preface
    more = ["…"] if preface[_PREFACE_LINES:] else []
    return "\n".join([*preface[:_PREFACE_LINES], *more, plan_text.script(plan, plan.script)])


async def of_copy(title: str, part: MigratePart) -> Section:
    text = f"Confirmed on its own, with a fresh preview. It copies the data {await part.route()}."
    try:
        plan = await part.preview()
    except BackendError as error:
        problem = part.context.redacted(str(error))
        return Section(f"{title}, {_MARK}", f"{text} Can't be previewed yet.", problem, problem)
    if plan.envelope.reversibility is Reversibility.IRREVERSIBLE:
        text += " As things are now, it overwrites data and needs break-glass."
    else:
        text += " As things are now, it overwrites nothing."
    return Section(f"{title}, {_MARK}", text, detail=plan_text.whole(plan))


def of_dns(title: str, part: DnsPart, *, follows_copy: bool) -> Section:
    records = "\n".join(part.records)
    if follows_copy:
        text = "After the copy, you change these records, and it waits until they work."
        return Section(title, text, records, records)
    text = "Confirmed on its own. You change these records then, and it checks them."
    return Section(f"{title}, {_MARK}", text, records, records)
