"""The one table of verbs. Parsing, help, chat and the CLI all derive from it.

A handler is named and not imported, so that listing the verbs needn't load the whole core.
"""

from dataclasses import replace

from driftgate_core.commands.grammar import Param, Shape, Subject, Verb
from driftgate_core.errors import Code, Refusal
from driftgate_core.text import clip, suggestion


def lookup(word: str) -> Verb:
    name = word.casefold().replace("_", "-").replace("–", "-").rstrip(".?!")
    if verb := VERBS.get(name):
        return verb
    hint = suggestion(name, VERBS) or " “help” lists the commands."
    raise Refusal(
        Code.UNKNOWN_VERB, f"“{clip(word, 40)}” isn't a command, so nothing was done.{hint}"
    )


_WHICH = "The proposal's number. In its thread it can be left out."
_ID = Param("id", _WHICH, subject=Subject.PENDING)
_ENVIRONMENT = Param(
    "environment", "Which one.", required=True, placeholder="ENV", subject=Subject.ENVIRONMENT
)
_FINDING = Param(
    "finding",
    "A finding as F4, a card as #4, an address or a target.",
    required=True,
    subject=Subject.FINDING,
)
_WHOSE = Param("target", "Which target.", required=True, subject=Subject.TARGET)
_WHY = Param("reason", "Why, for the record.", Shape.TEXT)
_PAGE = Param("page", "Which page of a long list.", option=True, placeholder="N")
_PLAN = Param(
    "plan", "Refuse unless the plan's digest starts like this.", option=True, placeholder="DIGEST"
)

VERBS: dict[str, Verb] = {
    verb.name: verb
    for verb in (
        Verb(
            "status", "What needs a person now, and how each environment stands.", "status.status"
        ),
        Verb("targets", "What is watched, and the last scan of each.", "lists.targets", (_PAGE,)),
        Verb(
            "findings",
            "The drift, symptoms, alerts and failed checks that are open.",
            "lists.findings",
            (Param("target", "Only this target's.", subject=Subject.TARGET), _PAGE),
        ),
        Verb("pending", "The proposals that are waiting for people.", "lists.pending", (_PAGE,)),
        Verb(
            "show",
            "One proposal or finding in full.",
            "lists.show",
            (
                Param(
                    "id", "A proposal's number, or a finding's, as in F3.", subject=Subject.ACTIVE
                ),
            ),
        ),
        Verb(
            "history",
            "Who did what, newest first.",
            "lists.history",
            (
                Param(
                    "of",
                    "Only this target's or proposal's.",
                    placeholder="TARGET|ID",
                    subject=Subject.TARGET,
                ),
                _PAGE,
            ),
        ),
        Verb(
            "actions",
            "What can be run, and what each action takes.",
            "actions.actions",
            (Param("target", "Only this target's.", subject=Subject.TARGET),),
        ),
        Verb(
            "health",
            "Run the checks, and say whether each target is working.",
            "health.health",
            (Param("target", "Only this one.", subject=Subject.TARGET),),
        ),
        Verb(
            "inventory",
            "The hosts of each service, and the release that is live on them.",
            "inventory.inventory",
            (Param("target", "Only this one.", subject=Subject.TARGET),),
            rare=True,
        ),
        Verb(
            "report",
            "Open drift by age, fixes, repeat offenders and every break-glass.",
            "report.report",
            (Param("span", "Over how long, such as 30d. A week by default."),),
            rare=True,
        ),
        Verb("autonomy", "What may run unattended, and what might.", "health.autonomy", rare=True),
        Verb("whoami", "Your account and roles.", "lists.whoami"),
        Verb(
            "help",
            "The commands.",
            "usage.explain",
            (Param("verb", "The command to explain.", subject=Subject.VERB),),
        ),
        Verb(
            "scan",
            "Look for drift now.",
            "scan.scan",
            (
                Param(
                    "target",
                    "Which targets. With none, all that you may scan.",
                    Shape.WORDS,
                    subject=Subject.TARGET,
                ),
            ),
            acts=True,
            scans=True,
        ),
        Verb(
            "fix",
            "Propose a fix for some findings, or for a whole target.",
            "approvals.fix",
            (
                replace(_FINDING, shape=Shape.WORDS),
                Param("safe", "Leave out whatever needs a destroy.", Shape.FLAG, option=True),
                _PLAN,
            ),
            acts=True,
            proposes=True,
        ),
        Verb(
            "approve",
            "Approve a proposal. It runs once it has enough approvals.",
            "approvals.approve",
            (_ID, _PLAN),
            acts=True,
        ),
        Verb(
            "decline",
            "Turn a proposal down.",
            "approvals.decline",
            (_ID, _WHY, _PLAN),
            acts=True,
            asks=True,
        ),
        Verb(
            "break-glass",
            "Run a dangerous plan, or skip a quorum. It is announced.",
            "approvals.break_glass",
            (
                _ID,
                Param("reason", "Why. Always needed.", Shape.TEXT, option=True, placeholder="TEXT"),
                Param(
                    "confirm",
                    "The name that the card asks for. Needed where the plan can't be approved.",
                    option=True,
                    placeholder="NAME",
                ),
                _PLAN,
            ),
            acts=True,
            asks=True,
        ),
        Verb(
            "accept",
            "Make a patch that brings the code in line with what is running.",
            "patches.accept",
            (replace(_FINDING, shape=Shape.WORDS), _PLAN),
            acts=True,
        ),
        Verb(
            "mute",
            "Stop hearing of a finding, and keep it out of fixes.",
            "mute.mute",
            (_FINDING, _WHY, _PLAN),
            acts=True,
            asks=True,
        ),
        Verb(
            "snooze",
            "Mute a finding for a while.",
            "mute.snooze",
            (
                _FINDING,
                Param("duration", "For how long, such as 4h or 2d.", required=True),
                _WHY,
                _PLAN,
            ),
            acts=True,
            asks=True,
        ),
        Verb(
            "unmute",
            "Take up a finding that is muted, snoozed or held back.",
            "mute.unmute",
            (_FINDING,),
            acts=True,
            rare=True,
        ),
        Verb(
            "dismiss",
            "Close a finding that no scan can close, such as one on a host that is gone.",
            "dismiss.dismiss",
            (_FINDING, _WHY),
            acts=True,
            rare=True,
        ),
        Verb(
            "add-server",
            "Make a patch that adds a host to a target's inventory.",
            "patches.add_server",
            (
                _WHOSE,
                Param("name", "What the inventory will call it.", required=True),
                Param("address", "Its IP address or host name.", required=True),
                Param("group", "One of the inventory's groups.", option=True, placeholder="NAME"),
                Param("user", "The account to log in as.", option=True, placeholder="NAME"),
                Param("port", "Its SSH port.", option=True, placeholder="N"),
            ),
            acts=True,
            rare=True,
        ),
        Verb(
            "add-ssh-key",
            "Make a patch that adds a public key to a target's variables.",
            "patches.add_ssh_key",
            (_WHOSE, Param("key", "The one line of its .pub file.", Shape.TEXT, required=True)),
            acts=True,
            rare=True,
        ),
        Verb(
            "run",
            "Run a vetted action or a runbook. All but routine ones wait for approval.",
            "actions.run",
            (
                Param("action", "Which action.", required=True, subject=Subject.ACTION),
                Param("target", "Where.", required=True, subject=Subject.TARGET),
                Param(
                    "parameters",
                    "Such as workload=deployment/web. “actions” lists them.",
                    Shape.WORDS,
                    placeholder="KEY=VALUE",
                ),
            ),
            acts=True,
            asks=True,
            proposes=True,
        ),
        Verb(
            "revert",
            "Propose undoing a finished run.",
            "actions.revert",
            (Param("id", _WHICH, subject=Subject.REVERTIBLE), _PLAN),
            acts=True,
            asks=True,
            proposes=True,
        ),
        Verb(
            "resume",
            "Propose the rest of a runbook that failed or paused.",
            "actions.resume",
            (Param("id", _WHICH), _PLAN),
            acts=True,
            proposes=True,
        ),
        Verb(
            "freeze",
            "Stop every change in an environment for a while, except by break-glass.",
            "health.freeze",
            (
                _ENVIRONMENT,
                Param("duration", "For how long, such as 2h or 1d.", required=True),
                Param("reason", "Why, for the cards.", Shape.TEXT, required=True),
            ),
            acts=True,
        ),
        Verb(
            "unfreeze",
            "End a freeze early.",
            "health.unfreeze",
            (
                replace(
                    _ENVIRONMENT, help="The environment, or a target that has left a frozen one."
                ),
            ),
            acts=True,
            rare=True,
        ),
        Verb(
            "cancel",
            "Withdraw a proposal, or interrupt its run.",
            "approvals.cancel",
            (Param("id", _WHICH, subject=Subject.ACTIVE), _PLAN),
            acts=True,
            asks=True,
        ),
        Verb(
            "unlock",
            "Release a target that an interrupted run left held.",
            "approvals.unlock",
            (Param("target", "The held target.", required=True, subject=Subject.TARGET),),
            acts=True,
        ),
    )
}
