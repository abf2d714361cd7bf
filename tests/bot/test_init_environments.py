"""`init` takes each target's environment from its folders."""

import pytest

from driftgate_bot.config.load import load
from driftgate_bot.setup.init import init

ROOT = 'resource "terraform_data" "a" {}\n'
PLAY = "- hosts: all\n"
OVERLAY = "resources: [service.yaml]"


def initialised(folder, files):
    """Run init, and return each target's environment as the configuration loads."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    init(folder / "driftgate.toml")
    estate = load(folder / "driftgate.toml").estate
    found = {name: target.environment for name, target in estate.targets.items()}
    assert set(estate.environments) == set(found.values())
    return found


@pytest.mark.parametrize(
    ("folder", "environment"),
    [
        ("envs/prod", "prod"),
        ("infra/Environments/Blue Café/network", "blue-cafe"),
        ("envs/test", "test"),
        ("live/production/db", "production"),
        ("live/eu-west-1/staging/db", "staging"),
        ("live/prod-eu/db", "prod-eu"),
        ("prod/network", "prod"),
        ("live/global/iam", "default"),
        ("envs/_common", "default"),
        ("envs/日本", "default"),
        ("stacks/network", "default"),
        ("dev-tools", "default"),
    ],
)
def test_a_root_is_in_the_environment_that_its_path_names(tmp_path, folder, environment):
    assert [*initialised(tmp_path, {f"{folder}/main.tf": ROOT}).values()] == [environment]


def test_every_kind_shares_an_environment_and_no_target_hides_its_name(tmp_path):
    files = {
        "envs/prod/main.tf": ROOT,
        "dns/main.tf": ROOT,
        "shop/overlays/production/kustomization.yaml": OVERLAY,
        "shop/overlays/dev/kustomization.yaml": OVERLAY,
        "ops/site.yml": PLAY,
        "ops/inventories/prod/hosts": "",
        "ops/inventories/staging.ini": "",
    }
    assert initialised(tmp_path, files) == {
        "envs-prod": "prod",
        "dns": "default",
        "production": "prod",
        "dev": "dev",
        "site-prod": "prod",
        "site-staging": "staging",
    }
