import pytest

from tests.support.argocd import open_argo
from tests.support.aws import open_account
from tests.support.cluster import Kube, control_plane
from tests.support.observed import bundle_reporter, open_engine
from tests.support.roots import Root
from tests.support.wheels import install_example_plugin
from tests.support.world import team


@pytest.fixture(params=["tofu", pytest.param("terraform", marks=pytest.mark.second_tool)])
def root(request, tmp_path):
    return Root(tmp_path / "root", request.param)


@pytest.fixture
def watch(make_world, root):
    """A world whose `network` target is the real root."""

    async def make(extra="", others=""):
        return await make_world(team(top="verify_waits = []") + root.target(extra=extra) + others)

    return make


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture(scope="session")
def installed_example(tmp_path_factory):
    install_example_plugin(folder := tmp_path_factory.mktemp("plugin"))
    return folder


@pytest.fixture
def example_plugin(installed_example, monkeypatch):
    monkeypatch.syspath_prepend(installed_example)


@pytest.fixture
def kube(plane, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with Kube(plane, tmp_path / "manifests").in_use() as namespace:
        yield namespace


@pytest.fixture
def watch_cluster(make_world, kube):
    """A world whose `network` target is the namespace's manifests, or whatever `target` says."""

    async def make(extra="", target=None, prod="", patience="30s"):
        extra = f'rollout_timeout = "{patience}"\n{extra}'
        return await make_world(
            team(top="verify_waits = []", prod=prod) + (target or kube.target)(extra=extra)
        )

    return make


@pytest.fixture
async def aws(monkeypatch):
    async with open_account(monkeypatch) as account:
        yield account


@pytest.fixture
async def argo():
    async with open_argo() as stand_in:
        yield stand_in


@pytest.fixture
async def engine(monkeypatch, tmp_path):
    async with open_engine(monkeypatch, tmp_path) as containers:
        yield containers


@pytest.fixture
def bundle(kube):
    return bundle_reporter(kube)
