"""Which of the paths that a push lists concern a target."""

import os
import unicodedata
from datetime import timedelta

import pytest

from driftgate_adapters.git.clone import Clone
from driftgate_adapters.git.paths import affects
from driftgate_adapters.git.program import Git
from driftgate_adapters.git.settings import GitSettings
from driftgate_core.redaction import Redactor
from tests.support.repository import Repository

DECOMPOSED = unicodedata.normalize("NFD", "módulo")


@pytest.mark.parametrize(
    ("module", "pushed", "wanted"),
    [
        ("vendor/thing", "vendor", True),
        ("vendor/thing", ".gitmodules", True),
        ("vendor/thing", "vendor/other/main.tf", False),
        ("módulo", "módulo/main.tf", True),
        ("módulo", r'"m\303\263dulo/main.tf"', True),
        ("módulo", f"{DECOMPOSED}/main.tf", True),
        (DECOMPOSED, "módulo/main.tf", True),
        ("módulo", "m/main.tf", False),
        ("módulo", r'"m\777\"', False),
        ("共有/網", "共有/網/main.tf", True),
        ("shared (old) code", "shared (old) code/main.tf", True),
    ],
)
async def test_a_push_to_a_module_concerns_its_user(tmp_path, module, pushed, wanted):
    repository = Repository(tmp_path / "origin")
    repository.commit({"net/main.tf": f'module "m" {{ source = "../{module}" }}\n'})
    git, url = Git(os.environ, Redactor(), timedelta(minutes=1)), str(repository.path)
    clone = Clone(GitSettings(url=url), git, url, tmp_path / "cache", ["net"])
    assert affects([pushed], await clone.reach(await clone.fetch(), ["net"])) is wanted
