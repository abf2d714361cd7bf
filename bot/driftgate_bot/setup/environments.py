"""Telling a target's environment from the folders that `driftgate init` found it in."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from driftgate_adapters.backends._shared.discovery import ENVIRONMENT_PARENTS, Draft
from driftgate_bot.setup.target_names import as_name

DEFAULT = "default"
# Every folder in one of these is an environment, unless it holds what they share.
_ONLY_ENVIRONMENTS = {"env", "envs", "environment", "environments"}
_SHARED = {"all", "base", "common", "global", "shared"}
_SPELLINGS = {
    "production": "prod",
    "prd": "prod",
    "stage": "staging",
    "stg": "staging",
    "development": "dev",
}
# These name an environment wherever they are.
_STAGES = {*_SPELLINGS, *_SPELLINGS.values(), "qa", "uat", "preprod", "nonprod", "sandbox"}
# These do so only in a folder such as “overlays”.
_LIKELY_STAGES = {*_STAGES, "test", "testing", "integration", "demo"}


def _environment(place: Sequence[str]) -> str:
    names = [as_name(part).strip("_") for part in place]
    for parent, name in pairwise(names):
        if parent in _ONLY_ENVIRONMENTS and name and name not in _SHARED:
            return name
        if parent in ENVIRONMENT_PARENTS and _LIKELY_STAGES & {*name.replace("_", "-").split("-")}:
            return name
    return next((name for name in names if name in _STAGES), DEFAULT)


def environments_of(drafts: Sequence[Draft]) -> Mapping[Draft, str]:
    """Return each target's environment.

    “prod” and “production” become one, spelled as first found, so that one freeze covers both.
    """
    spelled: dict[str, str] = {}
    found = {draft: _environment(draft.place) for draft in drafts}
    return {
        draft: spelled.setdefault(_SPELLINGS.get(name, name), name) for draft, name in found.items()
    }
