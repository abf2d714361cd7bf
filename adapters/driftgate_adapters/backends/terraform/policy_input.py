"""The plan JSON that policies read, with a redactor for whatever they print of it."""

from collections.abc import Sequence

from driftgate_adapters.backends.terraform import document
from driftgate_adapters.files import in_thread
from driftgate_core.ports.backend import PlanDocuments
from driftgate_core.redaction import Redactor


async def documents(shown: Sequence[str], known: Redactor) -> PlanDocuments:
    """Return the output of `show -json` for policies. `known` has learnt these plans' changes."""
    # A copy, since what the session's own redactor knows goes into digests.
    redactor = Redactor()
    redactor.learn_all(known)
    for text in shown:
        await in_thread(_learn_the_rest, redactor, text)
    return PlanDocuments(shown, redactor)


def _learn_the_rest(redactor: Redactor, shown: str) -> None:
    """Learn the secrets in the parts of a plan that no card shows, but a policy can quote."""
    plan = document.parse(shown, "The plan")
    redactor.learn_named([each.get("values") for each in document.prior_resources(plan)])
    redactor.learn_named(_constants((plan.get("configuration") or {}).get("provider_config")))
    variables = plan.get("variables") or {}
    redactor.learn_named({name: each.get("value") for name, each in variables.items()})


def _constants(code: object) -> object:
    """Return a part of the plan's `configuration` with each literal directly under its name."""
    if isinstance(code, list):
        return [_constants(each) for each in code]
    if not isinstance(code, dict):
        return None
    if "constant_value" in code:
        return code["constant_value"]
    return {name: _constants(each) for name, each in code.items()}
