"""The files that an import writes: a configuration, and a playbook that sets up one host."""

from pathlib import Path

from driftgate_bot.importing.generate import config, gaps, inventory
from driftgate_bot.importing.generate.layout import Layout
from driftgate_bot.importing.model import Generated, Stack

# These are the same for every stack. Imported text reaches them only as Ansible variables.
_FIXED = Path(__file__).with_name("files")


def generate(stack: Stack, host: str, repository: str) -> Generated:
    layout = Layout(stack)
    fixed = {
        path.relative_to(_FIXED).as_posix(): path.read_text(encoding="utf-8")
        for path in sorted(_FIXED.rglob("*"))
        if path.is_file()
    }
    files = {
        "driftgate.toml": config.configuration(layout, host, repository),
        config.EXAMPLE_ENV: config.example_env(layout),
        inventory.HOSTS: inventory.hosts(layout),
        inventory.SETTINGS: inventory.settings(layout, host),
        inventory.STACK: inventory.stack(layout),
        **fixed,
    }
    return Generated(files, tuple(gaps.find(layout, host)))
