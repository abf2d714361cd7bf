"""Pull requests on each kind of GitHub, behind a company's certificate authority and proxy."""

import pytest

from driftgate_adapters.git.settings import GitSettings
from driftgate_adapters.patches.github import api_of
from tests.support.certificates import certificate
from tests.support.github import TOKEN, open_github
from tests.support.proxy import open_proxy
from tests.support.repository import Repository
from tests.support.roots import Root
from tests.support.world import OLGA, team


@pytest.mark.parametrize(
    ("url", "api"),
    [
        ("https://github.com/a/b", "https://api.github.com/"),
        ("ssh://git@ssh.github.com:443/a/b.git", "https://api.github.com/"),
        ("https://Shop.ghe.com/a/b.git", "https://api.shop.ghe.com/"),
        ("shop@shop.ghe.com:a/b.git", "https://api.shop.ghe.com/"),
        ("https://me:pw@git.shop.test:8443/a/b", "https://git.shop.test:8443/api/v3/"),
        ("ssh://git@git.shop.test:2222/a/b", "https://git.shop.test/api/v3/"),
        ("https://shop.ghe.com.shop.test/a/b", "https://shop.ghe.com.shop.test/api/v3/"),
    ],
)
def test_the_api_follows_from_the_repositorys_url(url, api):
    assert api_of(GitSettings(url=url)) == api


@pytest.fixture
async def company(tmp_path, stack, make_world, monkeypatch):
    """An Enterprise Server with its own authority, and a way to watch a drifted root in it."""
    for name in ("https_proxy", "all_proxy", "no_proxy", "git_ssl_cainfo"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    code = f"""terraform {{
  backend "local" {{ path = "{tmp_path}/state" }}
}}
resource "terraform_data" "pool" {{
  input = "live"
}}
"""
    root, repository = Root(tmp_path / "first").build(code), Repository(tmp_path / "origin")
    repository.commit({"net/main.tf": code.replace("live", "new")})
    tls = certificate(tmp_path / "company.pem")
    hub = await stack.enter_async_context(open_github(repository, tls, api="/api/v3"))
    (tmp_path / ".env").write_text(f"GITHUB_TOKEN={TOKEN}")

    async def watch(keys="", env=""):
        git = f'url = "{hub.url}/team/infra.git", token_from = "GITHUB_TOKEN"{keys}'
        extra = f'git = {{ {git} }}\ndelivery = "github"\nenv = {{ {env} }}'
        return await make_world(team() + root.target(extra=extra).replace(str(root.path), "net"))

    return hub, watch


async def opens_a_pull_request(world, hub):
    assert (scanned := await world.scan()).result == "drifted", scanned.error
    await world.ok(OLGA, "accept terraform_data.pool")
    return len(hub.pulls) == 1


@pytest.mark.slow
async def test_git_and_the_api_trust_the_companys_authority_only_when_told(company, tmp_path):
    hub, watch = company
    assert "certificate" in (await (await watch()).scan()).error
    assert "git.ca_file" in (await (await watch(', ca_file = "typo.pem"')).scan()).error
    assert await opens_a_pull_request(await watch(', ca_file = "company.pem"'), hub)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["variables", "git's configuration", "no_proxy"])
async def test_the_api_is_reached_as_git_reaches_the_server(company, tmp_path, stack, way):
    hub, watch = company
    proxy, ca = await stack.enter_async_context(open_proxy("me:pw")), tmp_path / "company.pem"
    (tmp_path / "config").write_text(f'[http "{hub.url}"]\nproxy = {proxy.url}\nsslCAInfo = {ca}\n')
    variables = f'HTTPS_PROXY = "{proxy.url}", GIT_SSL_CAINFO = "{ca}"'
    env = {
        "variables": variables,
        "git's configuration": f'GIT_CONFIG_GLOBAL = "{tmp_path}/config"',
        "no_proxy": f'{variables}, NO_PROXY = "localhost,127.0.0.1"',
    }
    assert await opens_a_pull_request(await watch(env=env[way]), hub)
    through_the_proxy = {port in proxy.ports for port in hub.api_callers}
    assert through_the_proxy == {way != "no_proxy"}
