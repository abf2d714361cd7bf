"""The kinds of runbook step, each with its parameters filled in."""

import asyncio
import json
import os
import re
import shlex
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from driftgate_adapters.backends._shared.inputs.content import SCRIPTS
from driftgate_adapters.backends._shared.inputs.tree import Code, File
from driftgate_adapters.backends._shared.settings import Provisions, TargetSettings
from driftgate_adapters.backends.ansible.code import code_of
from driftgate_adapters.backends.ansible.settings import AnsibleAccess, AnsibleSettings
from driftgate_adapters.backends.ansible.step import PlaybookStep
from driftgate_adapters.backends.runbooks.settings import StepSettings
from driftgate_adapters.backends.runbooks.template import code_in, filled, words_in
from driftgate_adapters.process import runner
from driftgate_adapters.process.paths import command_line, require_paths
from driftgate_adapters.process.signals import Killed
from driftgate_adapters.web.client import open_client
from driftgate_core.errors import BackendError, Unsettled
from driftgate_core.model.catalog import Order
from driftgate_core.policy import orders
from driftgate_core.ports.backend import Session
from driftgate_core.redaction import Redactor
from driftgate_core.text import some

_REDIRECT = re.compile(r"""(?:^|\s)[12&]?>>?\s*["']?([\w./@+-]+)["']?(?=[\s;&|)]|$)""")
_KEPT_OUTPUT = 20_000


@dataclass(frozen=True)
class StepContext:
    folder: Path
    target: TargetSettings
    provisions: Provisions
    env: Mapping[str, str]
    redactor: Redactor
    # The target's own session, opened when a step first needs it.
    backend: Callable[[], Awaitable[Session]]


class _NullJournal:
    """A journal that records nothing, because a whole action is one step of the runbook."""

    def step(self, address: str, step: object) -> None: ...
    def output(self, text: str) -> None: ...
    def undo_with(self, order: Order) -> None: ...
    def resume_with(self, order: Order | None) -> None: ...


class Step:
    def __init__(
        self, settings: StepSettings, args: Mapping[str, str], context: StepContext
    ) -> None:
        self.settings, self._args, self._context = settings, args, context

    def _filled(self, value: Any) -> Any:
        return filled(value, self._args)

    @property
    def text(self) -> str:
        raise NotImplementedError

    @property
    def title(self) -> str:
        return self._filled(self.settings.name) or self.text

    @property
    def argv(self) -> list[str]:
        """The command's arguments. Empty for any other kind of step."""
        return list(self._filled(self.settings.run or ()))

    async def facts(self) -> object:
        """Return what decides the step's outcome, besides its text."""
        return await self.location()

    async def location(self) -> str | None:
        """Return which real thing the step acts on, where the settings alone don't say."""
        return None

    def code(self) -> Code | None:
        """Return the files that the step can read, if it runs a program."""
        return None

    async def installed_code(self) -> Mapping[str, File]:
        """Install the code that the step needs from elsewhere, and return it by name."""
        return {}

    def runs(self, file: File) -> bool:
        """Whether it may execute this file of its tree, and not just read or write it."""
        return False

    async def perform(self) -> str:
        """Run the step, and return its output, redacted."""
        raise NotImplementedError

    async def _tail(self, output: str) -> str:
        return await asyncio.to_thread(self._context.redactor.tail, output, _KEPT_OUTPUT)


class Pause(Step):
    @property
    def text(self) -> str:
        return f"pause: {self._filled(self.settings.pause)}"


def _shell_script(path: Path) -> str:
    """Return a shell script's text without comments, or "" if the file isn't one."""
    with suppress(OSError), path.open(encoding="utf-8", errors="replace") as file:
        first = file.readline(200)
        if path.suffix == ".sh" or re.match(r"#!.*sh\b", first):
            return re.sub(r"(?m)(^|\s)#.*", "", first + file.read(2**20))
    return ""


class _Command(Step):
    @property
    def text(self) -> str:
        return shlex.join(self.argv)

    def _argv(self) -> list[str]:
        return command_line(self.argv, self._context.folder, self._context.env)

    async def facts(self) -> object:
        self._argv()
        return None

    @cached_property
    def _executed(self) -> list[Path]:
        code, found = code_in(self.settings.run or ()), []
        for word in words_in(code):
            path = self._context.folder / word
            # Inline code also names the files that it only reads or writes.
            is_program = word in code or word.endswith(SCRIPTS) or os.access(path, os.X_OK)
            if is_program and os.path.isfile(path):  # noqa: PTH113 - it takes any text
                found.append(path)
        return found

    def code(self) -> Code:
        folder = self._context.folder
        named = [folder / word for word in words_in(self.argv) if not word.startswith("/")]
        scripts = [*self.argv, *map(_shell_script, self._executed)]
        outputs = [folder / name for script in scripts for name in _REDIRECT.findall(script)]
        # Otherwise each run would supersede every other proposal that waits in this folder.
        written = [path for path in outputs if path.suffix not in SCRIPTS]
        return Code(folder, [folder, *named], self.text, self._executed, written)

    def runs(self, file: File) -> bool:
        is_named = any(path.name == Path(file.path).name for path in self._executed)
        return is_named or bool(self._executed and file.content.is_script)

    async def perform(self) -> str:
        context, argv = self._context, self._argv()
        try:
            result = await runner.run(
                argv,
                cwd=context.folder,
                env=context.env,
                timeout=self.settings.timeout,
                largest=runner.LARGEST_COMMAND_OUTPUT,
            )
        except Killed as killed:
            output = await self._tail("".join(killed.output))
            raise Killed(f"{killed}\n{output}".strip()) from None
        output = await self._tail(result.stdout + result.stderr)
        if result.code:
            raise BackendError(f"It exited with {result.code}.\n{output}".strip())
        return output


class _Playbook(Step):
    _undone: Sequence[str] = ()

    @property
    def title(self) -> str:
        note = f" (also runs what was left undone: {some(self._undone)})" if self._undone else ""
        return super().title + note

    @property
    def text(self) -> str:
        step = self.settings
        variables = [
            f"{name}={json.dumps(value)}" for name, value in self._filled(step.vars).items()
        ]
        on = [f"on {', '.join(step.inventory)}"] if step.inventory else []
        return " ".join(["playbook", str(step.playbook), *on, *variables])

    def _ansible(self) -> AnsibleSettings:
        step, target = self.settings, self._context.target
        given: dict[str, Any] = {"env": target.env, "env_from": target.env_from, "kind": "ansible"}
        if isinstance(target, AnsibleAccess):
            shared = {"inventory", "var_files", "vault_password_file"}
            given |= {
                "limit": target.chosen_hosts(),
                "binary": target.binary,
                "install_requirements": target.install_requirements,
                "extra_vars": target.extra_vars,
            }
            for key, value in target.model_dump(include=shared, exclude_none=True).items():
                inside = [
                    name if "," in name else str(target.inside(name))
                    for name in ([value] if isinstance(value, str) else value)
                ]
                given[key] = inside[0] if isinstance(value, str) else tuple(inside)
        given |= {"inventory": step.inventory} if step.inventory else {}
        given["extra_vars"] = {**given.get("extra_vars", {}), **self._filled(step.vars)}
        return AnsibleSettings.model_construct(
            path=self._context.folder, playbook=str(step.playbook), timeout=step.timeout, **given
        )

    @cached_property
    def _playbook(self) -> PlaybookStep:
        return PlaybookStep(self._ansible(), self._context.provisions)

    async def facts(self) -> object:
        settings = self._ansible()
        require_paths(settings.inside(settings.playbook))
        self._undone = await self._playbook.undone()
        return self._undone

    def code(self) -> Code:
        return code_of(self._ansible(), self._context.env)

    async def installed_code(self) -> Mapping[str, File]:
        return await self._playbook.installed_code()

    def runs(self, file: File) -> bool:
        return file.content.is_script or file.path.endswith((".yml", ".yaml", ".j2", ".cfg"))

    async def perform(self) -> str:
        return await self._tail(await self._playbook.perform())


class _Action(Step):
    def _order(self) -> Order:
        (action,) = (
            action
            for action in self._context.target.actions()
            if action.name == self.settings.action
        )
        return orders.order_for(action, "TARGET", [], self._filled(self.settings.params))

    @property
    def text(self) -> str:
        return self._order().as_step

    async def location(self) -> str:
        session = await self._context.backend()
        return await session.locate() if session.locate else ""

    async def perform(self) -> str:
        session = await self._context.backend()
        prepared = await session.prepare(self._order())
        if prepared is None:
            return "There was nothing to do."
        plan = prepared.plan
        try:
            await prepared.apply(_NullJournal())
            note = (await prepared.verify()).note
        except Unsettled as why:
            if why.worse and plan.script and plan.script.undo and prepared.undo:
                raise BackendError(f"{why}\n{await prepared.undo(_NullJournal())}") from None
            raise
        return note or "\n".join(
            f"{change.address}: {change.verb or change.action}" for change in plan.changes
        )


class _Request(Step):
    def _url(self) -> str:
        return str(filled(self.settings.http, self._args, lambda value: quote(value, safe="")))

    @property
    def text(self) -> str:
        send = self.settings.send
        body = [] if send is None else [json.dumps(self._filled(send))]
        return " ".join([self.settings.method.upper(), self._url(), *body])

    async def perform(self) -> str:
        """Send the request. The response body isn't kept: it may contain unknown secrets."""
        step = self.settings
        async with open_client(step, self._context.provisions.variables) as client:
            status, _ = await client.request(
                step.method.upper(),
                self._url(),
                body=self._filled(step.send),
                seconds=step.timeout.total_seconds(),
            )
        if not (status == step.status if step.status else 200 <= status < 300):
            raise BackendError(f"It answered HTTP {status}, not {step.status or '2xx'}.")
        return f"HTTP {status}"


def step_for(settings: StepSettings, args: Mapping[str, str], context: StepContext) -> Step:
    kinds = {
        "run": _Command,
        "playbook": _Playbook,
        "action": _Action,
        "http": _Request,
        "pause": Pause,
    }
    (kind,) = settings.model_fields_set & kinds.keys()
    return kinds[kind](settings, args, context)
