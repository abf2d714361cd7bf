import re
import textwrap
from pathlib import Path

import pytest

from driftgate_adapters import plugin
from driftgate_adapters.infra.registry import KINDS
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
def test_every_example_configuration_loads(tmp_path, example, monkeypatch):
    # Its `*` would need a repository that isn't there.
    monkeypatch.setattr("driftgate_bot.config.load.expand", lambda targets, *_: targets)
    roles = "" if "[roles]" in example else "\n[roles]\n"
    (tmp_path / "driftgate.toml").write_text(example + roles)
    assert load(tmp_path / "driftgate.toml").estate.targets


def test_every_verb_error_code_and_target_key_is_documented():
    everything = "\n".join(PAGES.values())
    keys = [name for kind in KINDS.shipped for name in KINDS[kind].model_fields]
    names = [*VERBS, *Code, *KINDS.shipped, *keys]
    assert [name for name in names if not re.search(rf"`{name}[` ]", everything)] == []


def test_the_public_names_are_those_that_the_docs_list():
    assert [it for it in plugin.__all__ if f"`{it}`" not in PAGES[ROOT / "docs/plugins.md"]] == []


def test_every_link_between_pages_leads_somewhere():
    for path, text in PAGES.items():
        for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            linked = path.parent / file if file else path
            assert linked.exists(), f"{path.name} links to {file}"
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.M) if heading else []
            slugs = [re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in titles]
            assert not heading or heading in slugs, f"{path.name} links to {file}#{heading}"
