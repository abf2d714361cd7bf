"""When a unit's plan would be built on mock outputs."""

import pytest

from driftgate_adapters.backends.terragrunt import mocks
from driftgate_adapters.backends.terragrunt.cli import Result
from driftgate_adapters.backends.terragrunt.unit import Unit

MOCKS = {"id": "mock", "net": {"a": 1, "b": 2}}
PARTIAL = {"net": {"a": 5}}
SHALLOW = {"mock_outputs_merge_strategy_with_state": "shallow"}
DEEP = {"mock_outputs_merge_strategy_with_state": "deep_map_only"}


def unit(tmp_path, expression, **keys):
    (folder := tmp_path / "app").mkdir()
    (folder / "terragrunt.hcl").write_text(f'dependency "db" {{}}\ninputs = {{ a = {expression} }}')
    block = {"name": "db", "config_path": "../db", "mock_outputs": MOCKS, **keys}
    return Unit(folder, {"dependency": {"db": block}}, ())


@pytest.mark.parametrize(
    ("expression", "keys", "real", "why"),
    [
        ("dependency.db.outputs.id", {}, {}, "has no outputs yet"),
        ("dependency.db.outputs.id", SHALLOW, PARTIAL, "has no output id yet"),
        ('dependency.db.outputs["id"]', SHALLOW, PARTIAL, "has no output id yet"),
        ("dependency.db.outputs", SHALLOW, PARTIAL, "has no output id yet"),
        ("dependency[local.name].outputs.id", SHALLOW, PARTIAL, "has no output id yet"),
        ("dependency.db.outputs.id", {"mock_outputs_merge_with_state": True}, PARTIAL, "output id"),
        ("dependency.db.outputs.net.b", DEEP, PARTIAL, "has no output net.b yet"),
        ("dependency.db.outputs.id", {"skip": True}, MOCKS, "skip_outputs = true"),
        ("dependency.db.outputs.id", {"enabled": False}, MOCKS, "enabled = false"),
    ],
)
def test_a_mock_that_would_be_used_is_refused(tmp_path, expression, keys, real, why):
    with pytest.raises(mocks.OutputsMissing, match=why):
        mocks.require_real_outputs(unit(tmp_path, expression, **keys), {tmp_path / "db": real})


@pytest.mark.parametrize(
    ("expression", "keys", "real"),
    [
        ("dependency.db.outputs.id", {}, MOCKS),
        ("dependency.db.outputs.net.a", SHALLOW, PARTIAL),
        ("dependency.db2.outputs.id", {"skip": True}, {}),
        ("1", {}, {}),
    ],
)
def test_a_mock_that_would_not_be_used_is_no_obstacle(tmp_path, expression, keys, real):
    mocks.require_real_outputs(unit(tmp_path, expression, **keys), {tmp_path / "db": real})


def test_terragrunts_own_warning_counts_unless_it_is_about_another_unit(tmp_path):
    app = unit(tmp_path, "dependency.db.outputs.id")

    def warned(reader):
        text = (
            f"Config {tmp_path}/db/terragrunt.hcl is a dependency of {reader} that has no outputs"
        )
        return Result(0, "", "", (text,))

    mocks.require_none_reported(app, warned(tmp_path / "other/terragrunt.hcl"))
    for reader in ("app/terragrunt.hcl", "common.hcl"):
        with pytest.raises(mocks.OutputsMissing, match=r"Apply \.\./db first"):
            mocks.require_none_reported(app, warned(tmp_path / reader))
