"""The keys of a `terragrunt` target."""

from typing import Any, ClassVar

from pydantic import model_validator

from driftgate_adapters.backends.terraform.settings import TerraformSettings
from driftgate_adapters.settings import Text

UNIT_FILES = ("terragrunt.hcl", "terragrunt.hcl.json")
# The keys of a Terraform root that a unit sets in its own code.
_SET_IN_THE_UNIT = {
    "var_files": "Use the unit's inputs or extra_arguments",
    "backend_config": "Use the unit's remote_state",
    "workspace": "Set TF_WORKSPACE in the unit's extra_arguments",
    "plan_json": 'A captured plan needs kind = "terraform"',
}


class TerragruntSettings(TerraformSettings):
    terragrunt: Text = "terragrunt"

    roots_at_any_depth: ClassVar[bool] = True

    def code_suffixes(self) -> tuple[str, ...]:
        return tuple(f"/{name}" for name in UNIT_FILES)

    @model_validator(mode="before")
    @classmethod
    def _only_a_units_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        for key, advice in _SET_IN_THE_UNIT.items():
            if key in table:
                raise ValueError(f"a Terragrunt target has no {key}. {advice}")
        if not table.keys() & {"path", "git"}:
            raise ValueError("give path: a unit's folder, or a pattern such as “live/*”")
        return table
