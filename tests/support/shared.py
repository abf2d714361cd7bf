"""Files from other projects, which are read where they lie and not kept in this one."""

from pathlib import Path

import pytest

_DATA = Path(__file__).parents[3] / "shared" / "data"


def outside_data(name):
    if not (_DATA / name).exists():
        pytest.skip(f"the third-party sample {name} isn't beside this checkout")
    return _DATA / name
