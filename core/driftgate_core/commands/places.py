"""The parameter by which a verb is narrowed to a target or an environment."""

from driftgate_core.commands.params import Param, Subject

WHERE = Param(
    "target",
    "Only this target, or this environment.",
    placeholder="TARGET|ENV",
    subject=Subject.TARGET,
)
