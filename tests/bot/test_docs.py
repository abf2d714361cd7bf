import re
import textwrap
from pathlib import Path

import pytest

from driftgate_adapters.infra.kinds import KINDS
from driftgate_bot.config.load import load
from driftgate_core.commands.verbs import VERBS
from driftgate_core.errors import Code

ROOT = Path(__file__).parents[2]
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}
EXAMPLES = [
    pytest.param(textwrap.dedent(example), id=f"{path.stem}-{number}")
    for path, text in sorted(PAGES.items())
    for number, example in enumerate(re.findall(r"```toml\n(.*?)```", text, re.S))
    if "[targets." in example
]


@pytest.mark.parametrize("example", EXAMPLES)
def test_every_example_configuration_loads(tmp_path, example):
    roles = "" if "[roles]" in example else "\n[roles]\n"
    (tmp_path / "driftgate.toml").write_text(example + roles)
    assert load(tmp_path / "driftgate.toml").estate.targets


def test_every_verb_error_code_and_target_key_is_documented():
    everything = "\n".join(PAGES.values())
    keys = [name for settings in KINDS.values() for name in settings.model_fields]
    names = [*VERBS, *Code, *KINDS, *keys]
    assert [name for name in names if not re.search(rf"`{name}[` ]", everything)] == []


def test_every_link_between_pages_leads_somewhere():
    for path, text in PAGES.items():
        for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            linked = path.parent / file if file else path
            assert linked.exists(), f"{path.name} links to {file}"
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.M) if heading else []
            slugs = [re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in titles]
            assert not heading or heading in slugs, f"{path.name} links to {file}#{heading}"
