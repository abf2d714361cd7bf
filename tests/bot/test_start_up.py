"""Most of a command's time goes to imports, so it loads only what it needs."""

import subprocess
import sys

from tests.support.processes import ME
from tests.support.world import fake_estate

PROGRAM = """
import atexit, sys
from driftgate_bot.cli import main
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
main()
"""
NOT_FOR_STATUS = (
    *("aiohttp", "alembic", "apprise", "asyncpg", "discord", "filelock", "jinja2", "mcp"),
    *("prometheus_client", "prompt_toolkit", "slack_bolt", "slack_sdk", "tree_sitter", "yaml"),
    "driftgate_adapters.backends._shared.guard",
    "driftgate_adapters.backends.ansible",
    "driftgate_adapters.backends.kubernetes.backend",
    "driftgate_adapters.backends.terraform.backend",
    "driftgate_adapters.git.clone",
    "driftgate_adapters.patches.editor",
    "driftgate_adapters.sinks.sink",
    "driftgate_bot.server",
    "driftgate_core.commands.handlers.scan",
    "driftgate_core.workflows.run.execute",
)


def test_status_loads_no_tool_chat_platform_or_other_kind(tmp_path):
    config = fake_estate().replace("cli:cy", ME)
    (tmp_path / "driftgate.toml").write_text(config, encoding="utf-8")
    # The first run creates the database.
    for _ in range(2):
        argv = [sys.executable, "-c", PROGRAM, "status"]
        done = subprocess.run(argv, cwd=tmp_path, capture_output=True, encoding="utf-8", check=True)
    loaded = done.stderr.split()
    assert "never scanned" in done.stdout and "driftgate_adapters.backends.terraform.kind" in loaded
    assert [name for name in NOT_FOR_STATUS if name in loaded] == []
