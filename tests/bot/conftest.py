import pytest

from tests.support.processes import ME
from tests.support.roots import MOTD, Root


@pytest.fixture
def folder(tmp_path):
    root = Root(tmp_path / "root").write(MOTD)
    roles = f'[roles]\napprovers = ["{ME}"]\n'
    (tmp_path / "driftgate.toml").write_text(roles + root.target(environment="default"))
    return tmp_path
