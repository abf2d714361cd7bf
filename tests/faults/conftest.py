import pytest

from tests.support.gateway import open_gateway
from tests.support.processes import ME
from tests.support.roots import MOTD, Root
from tests.support.slow_apply import SLOW
from tests.support.world import team


@pytest.fixture
def root(tmp_path):
    return Root(tmp_path / "root")


@pytest.fixture
def slow_root(root):
    root.write(MOTD + SLOW)
    yield
    (root / "go").touch()


@pytest.fixture
async def gateway():
    async with open_gateway() as opened:
        yield opened


@pytest.fixture
def configure(tmp_path, root, slack):
    """Write the configuration of a real server, with this machine's account as an approver."""

    def write(top="", target='every = "1h"'):
        text = team(top=f'slack.api_url = "{slack.url}/api/"\n{top}') + root.target(extra=target)
        (tmp_path / "driftgate.toml").write_text(text.replace("cli:cy", ME))

    return write
