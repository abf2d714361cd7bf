import pytest

from tests.support.roots import Root
from tests.support.world import team


@pytest.fixture(params=["tofu", "terraform"])
def root(request, tmp_path):
    return Root(tmp_path / "root", request.param)


@pytest.fixture
def watch(make_world, root):
    """A world whose `network` target is the real root."""

    async def make(extra="", others=""):
        return await make_world(team(top="verify_waits = []") + root.target(extra=extra) + others)

    return make
