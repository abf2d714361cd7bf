"""The blast radius of a set of writes: what they affect besides their own objects, as a tree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from driftgate_adapters.backends.kubernetes.list_cache import ListCache
from driftgate_adapters.backends.kubernetes.objects import (
    Json,
    Ref,
    controller_of,
    dig,
    is_workload,
    name_of,
    pod_template,
    selects,
    wanted_pods,
)
from driftgate_adapters.backends.kubernetes.writes import EVICT, Write
from driftgate_core.model.plan import Action
from driftgate_core.text import count, one_line, some

# For each kind that pods use, the fields of a pod that name one.
_USED_THROUGH = {
    "ConfigMap": ("configMap", "configMapRef", "configMapKeyRef"),
    "Secret": ("secret", "secretRef", "secretKeyRef", "imagePullSecrets"),
    "PersistentVolumeClaim": ("persistentVolumeClaim",),
    "ServiceAccount": ("serviceAccountName",),
}


@dataclass
class _Branch:
    ref: Ref
    remark: str = ""
    children: list["_Branch"] = field(default_factory=list)

    def walk(self) -> Iterator["_Branch"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def lines(self, default_namespace: str, first: str = "", rest: str = "") -> Iterator[str]:
        yield one_line(
            first
            + self.ref.address(default_namespace)
            + (f": {self.remark}" if self.remark else "")
        )
        for child in self.children:
            corner, bar = ("└ ", "  ") if child is self.children[-1] else ("├ ", "│ ")
            yield from child.lines(default_namespace, rest + corner, rest + bar)


@dataclass(frozen=True)
class BlastRadius:
    sentence: str
    tree: tuple[str, ...]
    dependents: tuple[str, ...]
    workloads: int


def _named_under(value: Any, keys: Sequence[str], inside: bool = False) -> Iterator[str]:
    if isinstance(value, list):
        yield from (name for item in value for name in _named_under(item, keys, inside))
    elif isinstance(value, dict):
        for key, item in value.items():
            naming = key in keys or (inside and key in ("name", "secretName", "claimName"))
            yield from _named_under(item, keys, naming)
    elif inside:
        yield str(value)


def uses(item: Json, ref: Ref) -> bool:
    """Whether a pod, or a workload's pods, name this ConfigMap, Secret, claim or account."""
    pod = item.get("spec") if item["kind"] == "Pod" else pod_template(item)
    return ref.name in _named_under(pod, _USED_THROUGH[ref.kind])


def _pods_lost(write: Write) -> tuple[int, bool]:
    """Return how many of a workload's pods stop, and whether new ones replace them."""
    if not write.live or not is_workload(write.live):
        return 0, False
    before, after = wanted_pods(write.live), wanted_pods(write.wanted or write.live)
    if write.wanted is None:
        return before, False
    if write.action is Action.REPLACE or any(
        edit.path[:2] == ("spec", "template") for edit in write.edits
    ):
        return before, True
    if write.ref.kind == "DaemonSet":
        return 0, False
    return max(0, before - after), False


class _Explorer:
    def __init__(self, lists: ListCache, writes: Sequence[Write]) -> None:
        self._lists = lists
        # A workload's Services and budgets are drawn once, under its own root if it has one.
        self._drawn = {write.ref for write in writes}

    async def branch(self, write: Write) -> _Branch:
        ref, item = write.ref, write.live or write.wanted
        if ref.kind in _USED_THROUGH:
            return _Branch(ref, children=await self._users(ref, is_deleted=not write.wanted))
        if ref.kind in ("Role", "ClusterRole") and not write.wanted:
            return _Branch(ref, children=await self._bindings(ref))
        if ref.kind == "NetworkPolicy" and not write.wanted:
            return _Branch(ref, children=await self._guarded(ref, dig(item, "spec", "podSelector")))
        if ref.kind == "Service":
            return _Branch(ref, children=await self._ingresses(ref))
        if ref.kind == "Pod":
            return _Branch(
                ref,
                children=await self._budgets(ref, dig(item, "metadata", "labels"), 1)
                if write.verb == EVICT
                else [],
            )
        if not item or not is_workload(item):
            return _Branch(ref)
        lost, replaced = _pods_lost(write)
        strategy = dig(write.wanted, "spec", "strategy", "type")
        at_once = write.action is Action.REPLACE or strategy == "Recreate"
        remark = f"{count(lost, 'pod')} to {'restart' if replaced else 'stop'}" if lost else ""
        if lost and replaced and at_once:
            remark += ", all at once"
        # A rolling update takes its pods down a few at a time.
        down = min(lost, 1) if replaced and not at_once else lost
        return _Branch(ref, remark, await self._services_and_budgets(item, down))

    async def _bindings(self, role: Ref) -> list[_Branch]:
        kinds = ("RoleBinding",) if role.namespace else ("RoleBinding", "ClusterRoleBinding")
        return [
            _Branch(Ref.of(binding), "grants nothing without it")
            for kind in kinds
            for binding in await self._lists.all(kind, role.namespace)
            if (binding["roleRef"]["kind"], binding["roleRef"]["name"]) == (role.kind, role.name)
        ]

    async def _guarded(self, policy: Ref, selector: Json | None) -> list[_Branch]:
        return [
            _Branch(Ref.of(item), "loses its rules")
            for item in await self._lists.workloads(policy.namespace, "CronJob")
            if selects(selector, dig(pod_template(item), "metadata", "labels"))
        ]

    async def _users(self, ref: Ref, *, is_deleted: bool) -> list[_Branch]:
        found, users = [], await self._lists.workloads(ref.namespace, "CronJob")
        if is_deleted:
            pods = await self._lists.all("Pod", ref.namespace)
            users += (pod for pod in pods if not controller_of(pod))
        effect = "STILL USING it" if is_deleted else "not restarted"
        for item in users:
            if uses(item, ref):
                found.append(branch := _Branch(Ref.of(item)))
                if is_workload(item) and branch.ref not in self._drawn:
                    self._drawn.add(branch.ref)
                    branch.remark = f"{count(wanted_pods(item), 'pod')}, {effect}"
                    branch.children = await self._services_and_budgets(item, 0)
        for ingress in (
            await self._lists.all("Ingress", ref.namespace) if ref.kind == "Secret" else ()
        ):
            if any(tls.get("secretName") == ref.name for tls in dig(ingress, "spec", "tls") or ()):
                found.append(_Branch(Ref.of(ingress), "its certificate"))
        return found

    async def _services_and_budgets(self, workload: Json, down: int) -> list[_Branch]:
        ref, labels = Ref.of(workload), dig(pod_template(workload), "metadata", "labels")
        found = [
            _Branch(Ref.of(service), children=await self._ingresses(Ref.of(service)))
            for service in await self._lists.all("Service", ref.namespace)
            if (selector := dig(service, "spec", "selector"))
            and selects({"matchLabels": selector}, labels)
        ]
        return found + (await self._budgets(ref, labels, down) if down else [])

    async def _budgets(self, ref: Ref, labels: Json | None, down: int) -> list[_Branch]:
        found = []
        for budget in await self._lists.all("PodDisruptionBudget", ref.namespace):
            if selects(dig(budget, "spec", "selector"), labels):
                allowed = dig(budget, "status", "disruptionsAllowed") or 0
                warning = "AT STAKE, " if down > allowed else ""
                remark = f"{warning}allows {allowed} down"
                found.append(
                    _Branch(Ref("policy/v1", "PDB", ref.namespace, name_of(budget)), remark)
                )
        return found

    async def _ingresses(self, service: Ref) -> list[_Branch]:
        return [
            _Branch(
                Ref.of(ingress),
                some(
                    [
                        rule["host"]
                        for rule in dig(ingress, "spec", "rules") or ()
                        if "host" in rule
                    ],
                    2,
                ),
            )
            for ingress in await self._lists.all("Ingress", service.namespace)
            if service.name in _named_under(ingress.get("spec"), ("service",))
        ]


async def explore(writes: Sequence[Write], lists: ListCache, default_namespace: str) -> BlastRadius:
    explorer = _Explorer(lists, writes)
    roots = [await explorer.branch(write) for write in writes]
    every = [branch for root in roots for branch in root.walk()]
    own = {write.ref for write in writes}
    losses = [_pods_lost(write) for write in writes]
    sentences = [
        f"{count(number, 'pod')} will {word}."
        for word, replaced in (("restart", True), ("stop", False))
        if (number := sum(lost for lost, again in losses if again is replaced))
    ]
    if not any(write.ref.kind in ("Pod", "Node") for write in writes):
        sentences = sentences or ["No pod restarts."]
    if any("AT STAKE" in branch.remark for branch in every):
        sentences.append("A disruption budget is at stake.")
    if lists.forbidden_kinds:
        sentences.append(
            f"There may be more: driftgate may not list {some(sorted(lists.forbidden_kinds))}."
        )
    return BlastRadius(
        sentence=" ".join(sentences),
        tree=tuple(
            line for root in roots if root.children for line in root.lines(default_namespace)
        ),
        dependents=tuple(
            sorted(
                {branch.ref.address(default_namespace) for branch in every if branch.ref not in own}
            )
        ),
        workloads=len({branch.ref for branch in every if branch.ref.group in ("apps", "batch")}),
    )
