"""The keys of a `helm` target."""

import re
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    GetPydanticSchema,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from driftgate_adapters.backends.kubernetes import catalog
from driftgate_adapters.backends.kubernetes.settings import DeployedSettings
from driftgate_adapters.settings import AnyCase, FilePath, OneOrMore, Scalar, Text, Wait
from driftgate_core.model.catalog import CatalogAction


def _release(value: str) -> str:
    if not re.fullmatch(catalog.NAME, value):
        raise ValueError("a release's name has only letters, digits, dots and dashes")
    return value


def _chart(value: object, as_path: ValidatorFunctionWrapHandler, info: ValidationInfo) -> object:
    """Keep the name of a chart in a repository as text, and make any other chart a path."""
    if not isinstance(value, str):
        return as_path(value)
    name = value.strip().rstrip("/")
    if re.match(r"\w+://[^/]*@", name):
        raise ValueError("leave the password out, and sign in with helm repo add or registry login")
    if not info.data.get("version"):
        if "://" in name or not name:
            raise ValueError("write a folder, or a chart in a repository with its version")
        return as_path(value.strip())
    if not re.fullmatch(r"(oci|https?)://\S+/[\w.-]+|\w[\w.-]*/[\w.-]+", name):
        raise ValueError(
            "with version, write REPO/NAME, https://HOST/PATH/NAME or oci://HOST/PATH/NAME. "
            "A folder needs no version"
        )
    return name


_Chart = Annotated[FilePath | None, WrapValidator(_chart)]


class HelmSettings(DeployedSettings):
    release: Annotated[str, AnyCase, AfterValidator(_release)]
    # It comes before `chart`, whose meaning depends on it.
    version: Scalar | None = None
    # A path, or with `version` the name of a chart in a repository.
    chart: Annotated[Path | str | None, GetPydanticSchema(lambda _, of: of(_Chart))] = None
    values: Annotated[tuple[FilePath, ...], OneOrMore] = ()
    binary: Text = "helm"
    stuck_after: Wait = timedelta(minutes=15)
    symptoms: Annotated[Literal["namespace", "declared", "off"], AnyCase] = "declared"

    identity_keys = (*DeployedSettings.identity_keys, "release")
    code_keys: ClassVar[tuple[str, ...]] = ("chart", "values")
    orders_need_code: ClassVar[bool] = False
    tells_code_from_drift: ClassVar[bool] = True

    @classmethod
    def keys_in_repository(cls, table: Mapping[str, Any]) -> tuple[str, ...]:
        is_remote = "version" in table or "://" in str(table.get("chart"))
        return ("values",) if is_remote else cls.code_keys

    @model_validator(mode="after")
    def _needs_a_chart(self) -> Self:
        given = {
            "values": self.values,
            "version": self.version,
            "git": self.git,
            "grace": self.grace,
            'unapplied_code = "report"': self.unapplied_code == "report",
        }
        for key, value in given.items():
            if value and not self.chart:
                raise ValueError(f"{key} can't work without chart. Add chart, or remove it")
        return self

    def main_path(self) -> Path | None:
        return next(iter(self.code_paths()), None)

    def files_read(self) -> list[Path]:
        defaults = [self.chart / "values.yaml"] if isinstance(self.chart, Path) else []
        return [*defaults, *self.values]

    def patch_verbs(self) -> tuple[str, ...]:
        return ("accept",) if self.chart else ()

    def code_suffixes(self) -> tuple[str, ...]:
        return (*super().code_suffixes(), ".tpl", ".tgz", ".lock")

    def actions(self) -> tuple[CatalogAction, ...]:
        return (*super().actions(), catalog.HELM_ROLLBACK)
