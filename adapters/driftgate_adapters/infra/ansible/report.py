"""What the callback said about one run of a playbook. Nothing here is redacted yet."""

import json
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from driftgate_core.redaction import Redactor
from driftgate_core.text import clip, one_line

Json = dict[str, Any]
SEPARATOR = ": "
_BOOKKEEPING = re.compile(
    r"(ansible\.\w+\.)?(gather_facts|setup|debug|set_fact|meta|include\w*|import_\w+|add_host|group_by)"
)
_COMMANDS = re.compile(r"(ansible\.\w+\.)?(win_)?(command|shell|script|raw|expect)")


def host_of(address: str) -> str:
    return address.partition(SEPARATOR)[0]


@dataclass
class Task:
    """One task on one host."""

    host: str
    # The task's name, numbered if the host has met that name before.
    name: str
    start: Json
    result: Json = field(default_factory=dict)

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
    def bookkeeping(self) -> bool:
        return _BOOKKEEPING.fullmatch(self.start["action"]) is not None

    @property
    def is_command(self) -> bool:
        return _COMMANDS.fullmatch(self.start["action"]) is not None

    @property
    def skipped_by_check_mode(self) -> bool:
        """Ansible gives a reason for the skips that an apply would repeat."""
        return any(
            part.get("skipped", self.status == "skipped" and part is self.result)
            and not part.get("skip_reason")
            and not part.get("skipped_reason")
            and "matching" not in str(part.get("msg"))
            for part in self.result.get("items") or [self.result]
        )

    @property
    def complaint(self) -> str:
        said = (part.get(key) for part in self.parts for key in ("censored", "msg", "stderr"))
        return " ".join(dict.fromkeys(str(each).strip() for each in said if each))

    def address(self, redactor: Redactor) -> str:
        return one_line(self.host + SEPARATOR + redactor.text(self.name))


class Report:
    def __init__(self, redactor: Redactor, on_task: Callable[[Task], None] | None = None) -> None:
        self._redactor, self._on_task = redactor, on_task
        self.tasks: list[Task] = []
        self.groups: set[str] = set()
        self.broken: str | None = None
        # None until the playbook has ended.
        self._failed: list[str] | None = None
        self._running: dict[tuple[str, str], Task] = {}
        self._names: Counter[tuple[str, str]] = Counter()

    def feed(self, line: str) -> None:
        try:
            event = json.loads(line)
            kind = event["driftgate"]
        except (ValueError, TypeError, KeyError):
            return
        if kind == "secret":
            self._redactor.learn(event["value"])
        elif kind == "play":
            self.groups.update(event["groups"])
        elif kind == "end":
            self._failed = event["failed"]
        elif kind == "broken":
            self.broken = event["error"]
        else:
            task = self._started(event) if kind == "start" else self._ended(event)
            if self._on_task:
                self._on_task(task)

    def _started(self, event: Json) -> Task:
        host, name = event["host"], event["name"]
        self._names[host, name] += 1
        times = self._names[host, name]
        task = Task(host, name if times == 1 else f"{name} ({times})", event)
        self.tasks.append(task)
        self._running[host, event["task"]] = task
        return task

    def _ended(self, event: Json) -> Task:
        # An implicit or meta task can end without having been seen to start.
        unseen = {**event, "name": "(implicit)", "action": "meta", "handler": False, "code": []}
        task = self._running.get((event["host"], event["task"])) or self._started(unseen)
        task.result = event
        return task

    @property
    def ended(self) -> bool:
        return self._failed is not None

    @property
    def hosts(self) -> set[str]:
        return {task.host for task in self.tasks}

    def problems(self) -> dict[str, str]:
        """Why each host that didn't get to the end didn't, redacted."""
        found = dict.fromkeys(self._failed or (), "it failed")
        for task in self.tasks:
            said = clip(" ".join(self._redactor.text(task.complaint).split()), 500)
            if task.status == "unreachable":
                found[task.host] = f"unreachable. {said}"
            elif task.status == "failed" and task.host in (self._failed or ()):
                found[task.host] = f"“{self._redactor.text(task.name)}” failed. {said}"
        return found
