"""The runbook backend. The plan lists a runbook's steps, and the apply runs them in order."""

import json
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from driftgate_adapters.backends._shared.guard import MakeBackend, open_session
from driftgate_adapters.backends._shared.polling import until
from driftgate_adapters.backends._shared.settings import Provisions, TargetSettings
from driftgate_adapters.backends._shared.steps import StepRunner
from driftgate_adapters.backends._shared.workspace import Workspace
from driftgate_adapters.backends.runbooks.inputs import Inputs
from driftgate_adapters.backends.runbooks.settings import RunbookSettings
from driftgate_adapters.backends.runbooks.steps import Pause, Step, StepContext, step_for
from driftgate_adapters.identity import comparable, digest_of
from driftgate_core.errors import BackendError, Paused, Refusal
from driftgate_core.model.catalog import Order
from driftgate_core.model.plan import Action, Cause, Change, Plan, Script
from driftgate_core.policy import orders
from driftgate_core.ports.backend import Journal, PlanResult, Prepared, Session, VerifyResult
from driftgate_core.text import clip, one_line


def _identity(target: TargetSettings) -> str:
    """Return a hash of the target's identity and variables.

    A service with no hosts leaves its variables out of its identity, but the steps get them.
    """
    variables = comparable({"env": target.env, "env_command": target.env_command})
    return digest_of(target.identity(), {**variables, "env_from": target.env_from})


class RunbookBackend:
    def __init__(
        self,
        runbooks: Mapping[str, RunbookSettings],
        configured: TargetSettings,
        target: TargetSettings,
        provisions: Provisions,
        make_own: MakeBackend,
    ) -> None:
        """Set up the runbooks of one target.

        `target` is the `configured` one as this session has it, with its code checked out.
        `make_own` makes the target's own backend, for its scans and its actions.
        """
        self.identity, self.make_own = _identity(configured), make_own
        self.runbooks, self.target, self.provisions = runbooks, target, provisions

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        async with AsyncExitStack() as stack:
            runbooks = _Runbooks(self, stack)
            yield Session(runbooks.plan, plan_order=runbooks.plan_order)


class _Runbooks:
    def __init__(self, backend: RunbookBackend, stack: AsyncExitStack) -> None:
        self._backend, self._stack = backend, stack
        self._env, self._redactor = backend.target.tool_environment(backend.provisions)
        self._session: Session | None = None

    async def _target_session(self) -> Session:
        if self._session is None:
            backend = self._backend
            opening = open_session(Workspace(backend.target, backend.provisions), backend.make_own)
            self._session = await self._stack.enter_async_context(opening)
        return self._session

    async def plan(self, only: Sequence[str] = ()) -> PlanResult:
        return await (await self._target_session()).plan(only)

    async def plan_order(self, order: Order) -> Prepared:
        backend, runbook = self._backend, self._backend.runbooks[order.action]
        context = StepContext(
            runbook.path,
            backend.target,
            backend.provisions,
            self._env,
            self._redactor,
            self._target_session,
        )
        run = _Run(backend, order, context)
        return Prepared(
            await run.plan(),
            apply=run.apply,
            verify=run.verify,
            undo=run.undo,
            undo_digest=run.undo_digest,
        )


class _Run:
    """One order's steps: planning them, doing them, verifying them and undoing them."""

    def __init__(self, backend: RunbookBackend, order: Order, context: StepContext) -> None:
        self._backend, self._order, self._context = backend, order, context
        self._runbook = backend.runbooks[order.action]
        self._digest, self._redactor = backend.provisions.digest, context.redactor
        self._step_runner = StepRunner()

    def _redacted(self, text: str) -> str:
        return one_line(self._redactor.text(text))

    async def plan(self) -> Plan:
        backend, order, runbook, context = self._backend, self._order, self._runbook, self._context
        saved = json.loads(order.saved or "{}")
        if saved.get("target", backend.identity) != backend.identity:
            raise BackendError(
                "The target's settings have changed since that run, so these steps could run "
                "somewhere else. Put the settings back first, or do the steps by hand."
            )
        # The configuration may have changed since these were first checked.
        args = orders.order_for(runbook.action(order.action), "TARGET", [], order.args).args
        steps, self._verify, self._undo, self._verify_undo = (
            [step_for(settings, args, context) for settings in listed]
            for listed in (runbook.steps, runbook.verify, runbook.undo, runbook.verify_undo)
        )
        if order.undoes:
            if not self._undo:
                raise BackendError(f"{order.action} no longer has undo steps.")
            steps, self._verify = self._undo, self._verify_undo
            self._undo, self._verify_undo = [], []
        self._steps_hash = self._digest([step.text for step in steps])
        if saved.get("shape", self._steps_hash) != self._steps_hash:
            raise BackendError(f"{order.action}'s steps have changed, so run it from the start.")
        self._steps = list(enumerate(steps, 1))[saved.get("done", 0) :]
        lists = ([step for _, step in self._steps], self._verify, self._undo, self._verify_undo)
        all_steps = [step for listed in lists for step in listed]
        for step in all_steps:
            self._redactor.learn_named(step.text)
        # The lists stay apart, so that moving a step from one to the next changes the digest.
        facts = [
            [(step.text, comparable(step.settings), await step.facts()) for step in listed]
            for listed in lists
        ]
        location = (runbook.path, backend.target.for_digest())
        envelope = runbook.envelope.for_digest()
        digest = self._digest(order.for_digest(), envelope, self._steps_hash, facts, location)
        self._inputs = Inputs(all_steps, context)
        covered = await self._inputs.cover()
        self._accounts = dict(covered.accounts)
        plan = covered.added_to(self._build_plan(order, digest), self._digest)
        # The rest of a runbook is the same version as the whole.
        whole = Inputs([*steps, *all_steps], context) if saved.get("done") else self._inputs
        version = self._digest.for_any_target()(runbook.for_version(), await whole.executed())
        return replace(plan, version="" if order.undoes else version)

    def _address(self, number: int, step: Step) -> str:
        return f"{number}. {self._redacted(step.title)}"

    def _build_plan(self, order: Order, digest: str) -> Plan:
        runbook, first = self._runbook, self._steps[0][0] if self._steps else 0
        changes = [
            Change(
                self._address(number, step),
                Action.INVOKE,
                Cause.ORDERED,
                "",
                note=self._redacted(step.text) if step.settings.name else "",
            )
            for number, step in self._steps
        ]
        way_back = "A revert runs its undo steps." if self._undo else "It has no undo steps."
        if order.undoes:
            way_back = "Run the runbook again."
        caution, saved = "", json.loads(order.saved or "{}")
        if "done" in saved:
            caution = (
                f"It carries on from step {first}." if first else "Only its verification is left."
            )
            if paused := saved.get("paused"):
                caution = f"Approve once this has been done: {paused}"
        return Plan(
            changes=tuple(changes),
            envelope=runbook.envelope,
            digest=digest,
            tool="the runbook",
            revert=(way_back,),
            unchecked=tuple(
                self._redacted(step.text) for _, step in self._steps if not isinstance(step, Pause)
            ),
            reach=self._redacted(f"{'Undo: ' if order.undoes else ''}{runbook.action('').summary}"),
            order=order,
            caution=caution,
            revertible=bool(self._undo),
            script=Script(
                tuple(self._redacted(step.text) for step in self._verify),
                tuple(self._redacted(step.text) for step in self._undo),
                runbook.clear_timeout,
                clear_for=runbook.clear_for,
                verify_undo=tuple(self._redacted(step.text) for step in self._verify_undo),
            ),
        )

    def _order_with(self, **saved: object) -> Order:
        """Return the order with `saved` set. Receipts store it, so later releases must read it."""
        return replace(self._order, saved=json.dumps({**saved, "target": self._backend.identity}))

    def _resume_order(self, done: int, paused: str = "") -> Order:
        return self._order_with(done=done, shape=self._steps_hash, paused=paused)

    async def _perform_if_unchanged(self, step: Step) -> str:
        """Run a step unless its scripts have changed, which can happen during a long runbook."""
        if edited := await self._inputs.edited_code(step):
            raise BackendError(
                f"It wasn't run: {self._redacted(edited[0])} changed after approval."
            )
        return await step.perform()

    async def _perform(self, address: str, step: Step, journal: Journal) -> None:
        async def work() -> str:
            try:
                return await self._perform_if_unchanged(step)
            except (BackendError, Refusal) as error:
                self._step_runner.add_output(journal, address, str(error))
                first, *rest = str(error).splitlines()
                lines = [f"{clip(address, 200)}: {first}", *rest[-5:]]
                raise BackendError("\n".join(lines)) from None

        await self._step_runner.run(journal, address, work)

    async def apply(self, journal: Journal) -> None:
        for number, step in self._steps:
            if isinstance(step, Pause):
                instruction = self._redacted(step.text.removeprefix("pause: "))
                journal.resume_with(self._resume_order(number, instruction))
                raise Paused(instruction)
            journal.resume_with(self._resume_order(number - 1))
            if self._undo:
                journal.undo_with(replace(self._order_with(), undoes=True))
            await self._perform(self._address(number, step), step, journal)
        journal.resume_with(None)

    async def verify(self) -> VerifyResult:
        await self._until_passing(self._verify)
        return VerifyResult()

    async def _until_passing(self, steps: Sequence[Step]) -> None:
        async def failure() -> str | None:
            for step in steps:
                try:
                    await self._perform_if_unchanged(step)
                except BackendError as error:
                    return f"{self._redacted(step.title)}: {clip(str(error), 600)}"
            return None

        await until(failure, self._runbook.verify_timeout)

    async def undo_digest(self) -> str:
        """Return a digest of the undo steps, their code as it was planned, and where they act.

        Other files aren't covered, because steps may write them. It stays the same after a rename.
        """
        steps = [
            [(step.text, comparable(step.settings), await step.location()) for step in listed]
            for listed in (self._undo, self._verify_undo)
        ]
        code = await self._inputs.executed([*self._undo, *self._verify_undo])
        where = (self._runbook.path, self._backend.identity, self._accounts)
        return self._digest.for_any_target()(steps, code, where)

    async def undo(self, journal: Journal) -> str:
        for number, step in enumerate(self._undo, 1):
            await self._perform(f"undo {self._address(number, step)}", step, journal)
        if not self._verify_undo:
            return "Its undo steps have run."
        await self._until_passing(self._verify_undo)
        return "Its undo steps have run, and their verification passed."
