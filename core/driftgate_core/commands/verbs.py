"""The one list of verbs. Parsing, help, chat, the agents' tools and the CLI all derive from it.

A new verb takes a line here, and a file of the same name in `handlers/`.
"""

from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from driftgate_core.commands import synonyms
from driftgate_core.errors import Code, Refusal
from driftgate_core.text import clip, suggestion

if TYPE_CHECKING:
    from driftgate_core.commands.params import Param, Signature

# These change nothing, and agents may use them all.
_LOOK = {
    "status": "What needs a person now, and how each environment stands.",
    "handover": "What the next person on call needs to know, and who has what.",
    "targets": "What is watched, and the last scan of each.",
    "findings": "The drift, symptoms, alerts and failed checks that are open.",
    "pending": "The proposals that are waiting for people.",
    "show": "One proposal or finding in full.",
    "why": "Why something is unhealthy or has drifted, and what would help.",
    "history": "Who did what, newest first.",
    "actions": "What can be run, and what each action takes.",
    "health": "Run the checks, and say whether each target is working.",
    "inventory": "The hosts of each service, and the release that is live on them.",
    "report": "Drift, fixes, alerts, runbooks and every break-glass, over a span of time.",
    "autonomy": "What may run unattended, and what might.",
    "whoami": "Your account and roles.",
    "help": "The commands.",
}
_ACT = {
    "scan": "Look for drift now.",
    "fix": "Propose a fix for some findings, or for a whole target.",
    "approve": "Approve a proposal. It runs once it has enough approvals.",
    "decline": "Turn a proposal down.",
    "take": "Put your name on a proposal or a finding. That stops its escalation.",
    "assign": "Put somebody else's name on a proposal or a finding, and notify them.",
    "note": "Write a note on a proposal or a finding, for whoever looks next.",
    "break-glass": "Run a dangerous plan, or skip a quorum. It is announced.",
    "accept": "Make a patch that brings the code in line with what is running.",
    "answer": "Say whether a change of yours should stay. It is not an approval.",
    "mute": "Silence a finding, and keep it out of fixes.",
    "snooze": "Mute a finding for a while.",
    "unmute": "Restore a finding that is muted, snoozed or held back.",
    "dismiss": "Close a finding that no scan can close, such as one on a host that is gone.",
    "add-server": "Make a patch that adds a host to a target's inventory.",
    "add-ssh-key": "Make a patch that adds a public key to a target's variables.",
    "run": "Run a vetted action or a runbook. All but routine ones wait for approval.",
    "revert": "Propose undoing a finished run.",
    "resume": "Propose the rest of a runbook that failed or paused.",
    "freeze": "Stop every change in an environment for a while, except by break-glass.",
    "unfreeze": "End a freeze early.",
    "cancel": "Withdraw a proposal, or interrupt its run.",
    "unlock": "Release a target that an interrupted run left held.",
}


@dataclass(frozen=True)
class Verb:
    name: str
    summary: str
    acts: bool

    @cached_property
    def signature(self) -> "Signature":
        """Its handler is imported at first use, so that listing the verbs stays light."""
        module = import_module(f"{__package__}.handlers.{self.name.replace('-', '_')}")
        signature: Signature = module.handle
        return signature

    @property
    def params(self) -> "tuple[Param, ...]":
        return self.signature.params

    @property
    def for_agents(self) -> bool:
        return not self.acts or self.signature.scans or self.signature.proposes

    @property
    def usage(self) -> str:
        parts = (each.usage if each.required else f"[{each.usage}]" for each in self.params)
        return " ".join([self.name, *parts])


VERBS = {name: Verb(name, summary, name in _ACT) for name, summary in (_LOOK | _ACT).items()}


def lookup(word: str) -> Verb:
    name = synonyms.plain(word)
    if verb := VERBS.get(name):
        return verb
    near = suggestion(name, VERBS) or suggestion(name, synonyms.NEAREST_VERB, cutoff=0.8)
    hint = near or " “help” lists the commands."
    raise Refusal(
        Code.UNKNOWN_VERB, f"“{clip(word, 40)}” isn't a command, so nothing was done.{hint}"
    )


def to_explain(word: str) -> Verb:
    """Return the verb that `help WORD` is about. The word may be a synonym."""
    return lookup(synonyms.NEAREST_VERB.get(synonyms.plain(word), word))
