"""`converge`: one of a service's playbooks, planned and applied as an `ansible` target's is."""

from dataclasses import replace

from driftgate_adapters.backends.ansible.advice import ignore_rule
from driftgate_adapters.backends.ansible.backend import AnsibleSession
from driftgate_adapters.backends.ansible.memory import PlaybookMemory
from driftgate_adapters.backends.service.operation import Operation
from driftgate_core.errors import BackendError, Unsettled
from driftgate_core.messages.coverage import not_checked
from driftgate_core.model.plan import Plan
from driftgate_core.policy.verification import judge
from driftgate_core.ports.backend import Journal
from driftgate_core.text import some


class Converge(Operation):
    async def preview(self) -> Plan | None:
        context, provisions = self.context, self.context.provisions
        name = self.order.args["playbook"]
        playbook_settings = self.settings.for_playbook(self.settings.playbooks[name])
        memory = PlaybookMemory(provisions.memory, name, "Run converge again, or dismiss it")
        self._ansible = AnsibleSession(playbook_settings, provisions, context.folder(), memory)
        result = await self._ansible.plan()
        survey, self.gaps = result.survey, result.survey.unchecked
        if result.prepared is None:
            if survey.error:
                raise BackendError(survey.error)
            if manual_work := self._ansible.manual_work:
                raise BackendError(
                    "\n".join(f"{change.address}: {change.note}." for change in manual_work)
                )
            return None
        self._fix, plan = result.prepared, result.prepared.plan
        missed = some([gap.address for gap in survey.gaps if gap.failed and gap.address])
        cautions = [plan.caution]
        if missed:
            cautions.append(f"Left out, since check mode failed there: {missed}.")
        self._plan = replace(
            plan,
            order=self.order,
            digest=provisions.digest(self.order.for_digest(), plan.digest, missed),
            caution=" ".join(cautions).strip(),
        )
        return self._plan

    def snapshot(self) -> dict[str, str]:
        return self._fix.plan.current_values()

    async def apply(self, journal: Journal) -> None:
        await self._fix.apply(journal)

    async def verify(self) -> str:
        await self._fix.verify()
        survey = (await self._ansible.plan()).survey
        verdict = judge(self._plan, survey, ignore=self.settings.ignore)
        if verdict.unseen:
            raise Unsettled(f"A fresh check didn't cover {some(verdict.unseen)}.")
        if verdict.remaining:
            remaining = some([change.address for change in verdict.remaining])
            advice = ignore_rule(verdict.remaining)
            raise Unsettled(f"A fresh check would still change {remaining}. {advice}")
        gaps = not_checked([gap.text for gap in survey.gaps])
        return f"A fresh check with Ansible shows that the difference is gone.{gaps}"
