"""What the callback reported about one run of a playbook. Nothing here is redacted yet."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from driftgate_adapters.backends.ansible import events, lookup_secrets
from driftgate_core.errors import BackendError
from driftgate_core.model.address import SEPARATOR
from driftgate_core.model.suppression import Rule
from driftgate_core.policy.suppressions import ignores
from driftgate_core.redaction import Redactor
from driftgate_core.text import as_address, clip

Json = dict[str, Any]
_BOOKKEEPING = re.compile(
    r"(ansible\.\w+\.)?(gather_facts|setup|debug|set_fact|meta|include\w*|import_\w+|add_host|group_by)"
)
_COMMANDS = re.compile(r"(ansible\.\w+\.)?(win_)?(command|shell|script|raw|expect)")
_PROBES = re.compile(r"(ansible\.\w+\.)?(win_)?(stat|find|slurp|getent)|.*_(info|facts)")
_IMPLICIT: Json = {
    "name": "(implicit)",
    "action": "meta",
    "handler": False,
    "really_runs": False,
    **dict.fromkeys(("play", "label", "subject"), ""),
    **dict.fromkeys(("includes", "handles", "follows", "reads", "sets"), ()),
}


def diffs_of(result: Json) -> list[Json]:
    """Return a result's diffs. Ansible gives either one mapping or a list of them."""
    found = result["diff"] if isinstance(result.get("diff"), list) else [result.get("diff")]
    return [diff for diff in found if isinstance(diff, dict) and diff]


@dataclass(frozen=True)
class Play:
    id: str
    name: str
    # All the hosts that its pattern matches, whatever the limit.
    hosts: frozenset[str]
    # The parts of its pattern that match no host.
    lost: tuple[str, ...]


@dataclass(frozen=True)
class Serial:
    """A play's `serial`: its hosts within the limit, in order, and its sizes as written."""

    hosts: list[str]
    sizes: list[str]


@dataclass(frozen=True)
class Batch:
    """A batch of a `serial` play that has just run."""

    play: str
    hosts: list[str]
    # The hosts of the play's later batches.
    waiting: list[str]
    # All the hosts that have failed in the run so far.
    failed: list[str]
    # Whether the playbook ends with it.
    last: bool


@dataclass(eq=False)
class Task:
    """One task on one host."""

    host: str
    # The task's name, numbered if the host has met that name before.
    name: str
    start: Json
    # Tells it from the other tasks of its play, even those with its name. It can be stored.
    step: str
    result: Json = field(default_factory=dict)
    # Whether it used a value that an apply would find different. `unchecked.find` works it out.
    guessed: bool = False
    # Whether check mode didn't know that value at all, not even as it is before the apply.
    uses_unknown_value: bool = False
    # Whether the target's `ignore` has its address. `Report.mark_ignored` works it out.
    is_ignored: bool = False

    @property
    def status(self) -> str | None:
        return self.result.get("status")

    @property
    def parts(self) -> list[Json]:
        """The result and, for a loop, each item's."""
        return [self.result, *self.result.get("items", ())]

    @property
    def changed(self) -> bool:
        return self.status == "ok" and bool(self.result.get("changed"))

    @property
    def play(self) -> str:
        return str(self.start["play"])

    @property
    def module(self) -> str:
        return str(self.start["action"]).rpartition(".")[2]

    @property
    def is_check(self) -> bool:
        """Whether it does nothing to a host, and has a `changed_when` to say what is wrong."""
        decides = self.start.get("own_verdict") and not self.start.get("never_changes")
        return bool(decides) and self.is_inert

    @property
    def is_inert(self) -> bool:
        return self.module == "assert" or bool(_BOOKKEEPING.fullmatch(self.start["action"]))

    @property
    def bookkeeping(self) -> bool:
        if self.result.get("refreshes") and not self.start.get("own_verdict"):
            return True
        return bool(_BOOKKEEPING.fullmatch(self.start["action"])) and not self.is_check

    @property
    def is_command(self) -> bool:
        return _COMMANDS.fullmatch(self.start["action"]) is not None

    @property
    def is_probe(self) -> bool:
        """Whether it is there to find something out."""
        return bool(self.start.get("really_runs")) or self.only_reads

    @property
    def only_reads(self) -> bool:
        return _PROBES.fullmatch(self.start["action"]) is not None

    @property
    def controls_flow(self) -> bool:
        """Whether it decides which other tasks run."""
        return bool(self.start.get("ends")) or "include" in self.start["action"]

    @property
    def delegates(self) -> list[str]:
        return list(self.result.get("delegates", ()))

    @property
    def partly_skipped(self) -> bool:
        return self.status == "skipped" or any(part.get("skipped") for part in self.parts)

    @property
    def skipped_by_check_mode(self) -> bool:
        """Whether check mode skipped it. Ansible gives a reason for skips that an apply repeats."""
        return any(
            (self.status == "skipped" or part.get("skipped"))
            and not part.get("skip_reason")
            and not part.get("skipped_reason")
            and "matching" not in str(part.get("msg"))
            for part in self.result.get("items") or [self.result]
        )

    @property
    def awaits(self) -> str | None:
        """The name of an earlier task that would create something that the check found missing."""
        return next((str(part["awaits"]) for part in self.parts if "awaits" in part), None)

    @property
    def skipped_by_condition(self) -> bool:
        return self.status == "skipped" and not self.skipped_by_check_mode

    @property
    def ruled_out(self) -> bool:
        """Whether it was skipped for a reason that holds in an apply too."""
        return self.skipped_by_condition and not self.guessed

    @property
    def failed(self) -> bool:
        """Whether it failed, even if `ignore_errors`, `failed_when` or a rescue hid the failure."""
        excused = any(part.get("excused") for part in self.parts)
        return self.status in ("ignored", "failed") or excused

    @property
    def changes_quietly(self) -> bool:
        """Whether `changed_when` hides a change that it would make."""
        return bool(self.start.get("own_verdict")) and any(
            diff.get("before") != diff.get("after")
            for part in self.parts
            if not part.get("changed")
            for diff in diffs_of(part)
        )

    @property
    def error_text(self) -> str:
        keys = ("censored", "msg", "stderr", "reason")
        texts = (part.get(key) for part in self.parts for key in keys)
        return " ".join(dict.fromkeys(str(each).strip() for each in texts if each))

    def why_failed(self, redactor: Redactor) -> str:
        return clip(" ".join(redactor.text(self.error_text).split()), 500)

    def address(self, redactor: Redactor) -> str:
        return as_address(self.host + SEPARATOR + redactor.name(self.name))


class Report:
    def __init__(self, redactor: Redactor, on_task: Callable[[Task], None] | None = None) -> None:
        self._redactor, self._on_task = redactor, on_task
        self.tasks: list[Task] = []
        # The inventory's hosts within the limit, whether or not the run got to them.
        self.candidates: set[str] = set()
        # The localhost that Ansible makes up, if the limit allows it.
        self.implicit: set[str] = set()
        self.groups: set[str] = set()
        self.empty_groups: set[str] = set()
        # By group, its hosts within the limit.
        self.members: dict[str, list[str]] = {}
        # The tags that could have been chosen. Only a run that is narrowed to some reports them.
        self.tags: set[str] = set()
        # By the ID of each play that has it.
        self.serial: dict[str, Serial] = {}
        self.on_batch: Callable[[Batch], None] | None = None
        # The plays that the run reached, in order.
        self.plays: list[Play] = []
        # By its number, the play and the ID that each undone handler has in the code as it is now.
        self.found: dict[int, tuple[str, str]] = {}
        # The files and folders that Ansible read its instructions from.
        self.code: set[Path] = set()
        self.broken: BackendError | None = None
        # None until the playbook has ended.
        self._failed: list[str] | None = None
        self._running: dict[tuple[str, str], Task] = {}
        self._names: Counter[tuple[str, str]] = Counter()
        self._labels: Counter[tuple[str, str, str]] = Counter()

    def feed(self, line: str) -> None:
        try:
            event = events.read(line)
        except BackendError as error:
            # Raised from here, it would interrupt the playbook. Dropped, it would hide drift.
            self.broken = error
            return
        if event is None:
            return
        kind = event["driftgate"]
        if kind == "secret":
            self._redactor.learn(event["value"])
        elif kind == "lookup":
            lookup_secrets.learn(self._redactor, event["plugin"], event["terms"], event["value"])
        elif kind == "code":
            self.code.add(Path(event["path"]))
        elif kind == "inventory":
            self.candidates, self.groups = set(event["hosts"]), set(event["groups"])
            self.implicit, self.empty_groups = set(event["implicit"]), set(event["empty"])
        elif kind == "play":
            hosts, lost = frozenset(event["hosts"]), tuple(event["lost"])
            self.plays.append(Play(event["play"], event["name"], hosts, lost))
        elif kind == "group":
            self.members[event["name"]] = event["hosts"]
        elif kind == "tags":
            self.tags.update(event["tags"])
        elif kind == "serial":
            self.serial[event["play"]] = Serial(event["hosts"], event["sizes"])
        elif kind == "batch":
            if self.on_batch:
                self.on_batch(Batch(*(event[each.name] for each in fields(Batch))))
        elif kind == "found":
            self.found[event["number"]] = event["play"], event["id"]
        elif kind == "end":
            self._failed = event["failed"]
        else:
            task = self._started(event) if kind == "start" else self._ended(event)
            if self._on_task:
                self._on_task(task)

    def _started(self, event: Json) -> Task:
        host, name = event["host"], event["name"]
        # Names that differ only in a secret still need addresses of their own.
        shown = host, self._redactor.name(name)
        self._names[shown] += 1
        times = self._names[shown]
        key = host, event["play"], event["label"]
        self._labels[key] += 1
        step = f"{event['label']}.{self._labels[key]}"
        task = Task(host, name if times == 1 else f"{name} ({times})", event, step)
        self.tasks.append(task)
        self._running[host, event["task"]] = task
        return task

    def _ended(self, event: Json) -> Task:
        # An implicit or meta task can end without having been seen to start.
        unseen = {**event, **_IMPLICIT}
        task = self._running.get((event["host"], event["task"])) or self._started(unseen)
        task.result = event
        return task

    def mark_ignored(self, rules: Sequence[Rule]) -> None:
        for task in self.tasks if rules else ():
            task.is_ignored = ignores(rules, task.address(self._redactor))

    @property
    def ended(self) -> bool:
        return self._failed is not None

    @property
    def hosts(self) -> set[str]:
        return {task.host for task in self.tasks}

    def problems(self) -> dict[str, str]:
        """Return the redacted error of each host that didn't finish, by host."""
        found = dict.fromkeys(self._failed or (), "it failed")
        for task in self.tasks:
            reason = task.why_failed(self._redactor)
            if task.status == "unreachable":
                found[task.host] = f"unreachable. {reason}"
            elif task.status == "failed" and task.host in (self._failed or ()):
                found[task.host] = f"“{self._redactor.text(task.name)}” failed. {reason}"
        return found
