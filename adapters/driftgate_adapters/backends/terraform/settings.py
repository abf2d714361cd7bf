"""The keys of a `terraform` target."""

from datetime import timedelta
from typing import ClassVar, Self

from pydantic import model_validator

from driftgate_adapters.backends._shared.settings import TargetSettings
from driftgate_adapters.settings import Duration, FilePath, Text, Wait


class TerraformSettings(TargetSettings):
    path: FilePath | None = None
    plan_json: FilePath | None = None
    max_age: Duration = timedelta(hours=24)
    binary: Text | None = None
    workspace: Text = "default"
    var_files: tuple[FilePath, ...] = ()
    backend_config: tuple[FilePath, ...] = ()
    replaceable: tuple[Text, ...] = ()
    lock_timeout: Wait = timedelta(seconds=5)

    tells_code_from_drift: ClassVar[bool] = True
    code_keys: ClassVar[tuple[str, ...]] = ("path", "plan_json", "var_files", "backend_config")
    identity_keys: ClassVar[tuple[str, ...]] = (*code_keys, "workspace")

    def code_suffixes(self) -> tuple[str, ...]:
        return (".tf", ".tofu", ".tf.json")

    def patch_verbs(self) -> tuple[str, ...]:
        return ("accept",) if self.path else ()

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.path is None) == (self.plan_json is None):
            raise ValueError("give either path, for a root, or plan_json, for a captured plan")
        if "TF_WORKSPACE" in self.env | self.env_from:
            raise ValueError("TF_WORKSPACE has no effect here. Set workspace instead")
        return self

    def observe_only(self) -> str | None:
        if self.plan_json:
            return "this target is a captured plan, which can't be applied"
        return super().observe_only()
