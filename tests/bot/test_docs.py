import re
import textwrap
from pathlib import Path

import pytest
import typer

from driftgate_adapters import plugin
from driftgate_adapters.backends.registry import KINDS
from driftgate_bot.cli.app import app
from driftgate_bot.config.load import load
from driftgate_bot.config.schema import ConfigFile
from driftgate_core.commands.dispatch import parse
from driftgate_core.commands.verbs import VERBS
from driftgate_core.errors import Code

ROOT = Path(__file__).parents[2]
PAGES = {path: path.read_text() for path in [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]}


def blocks(language):
    for path, text in sorted(PAGES.items()):
        for number, block in enumerate(re.findall(rf"```{language}\n(.*?)```", text, re.S)):
            yield f"{path.parent.name}-{path.stem}-{number}", textwrap.dedent(block)


def lines(language):
    """Without what explains each."""
    return [
        re.split(r"\s{2,}", it)[0] for _, block in blocks(language) for it in block.splitlines()
    ]


EXAMPLES = [pytest.param(it, id=name) for name, it in blocks("toml") if re.search(r"^\[", it, re.M)]


@pytest.mark.parametrize("example", EXAMPLES)
def test_every_example_configuration_loads(tmp_path, example, monkeypatch):
    # Its `*` would need a repository that isn't there.
    monkeypatch.setattr("driftgate_bot.config.load.expand", lambda targets, *_: targets)
    roles = "" if "[roles]" in example else "\n[roles]\n"
    targets = "" if "[targets." in example else '\n[targets.a]\nkind = "service"\n'
    (tmp_path / "driftgate.toml").write_text(example + roles + targets)
    assert load(tmp_path / "driftgate.toml").estate.targets


def test_every_example_command_is_understood():
    typed = [it.split()[1:] for it in lines("sh") if it.startswith("driftgate ")]
    typed += [it.split() for it in lines("text") if it.partition(" ")[0] in VERBS and "{" not in it]
    assert len(typed) > 20
    for words in typed:
        words = words[: words.index(">")] if ">" in words else words
        words = words[2:] if words[0] == "--config" else words
        if words[0] in VERBS:
            parse(words)
            continue
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("driftgate", words)


def test_every_make_target_and_source_file_that_is_named_exists():
    everything, makefile = "\n".join(PAGES.values()), (ROOT / "Makefile").read_text()
    named = set(re.findall(r"(?m)(?:`|^)make ([a-z-]+)", everything))
    assert named <= set(re.findall(r"(?m)^([a-z-]+):", makefile))
    folders = ("core", "adapters", "bot", "tests", "benchmarks", "examples")
    files = [str(it) for folder in folders for it in (ROOT / folder).rglob("*.py")]
    for name in re.findall(r"`(?:…/)?([\w/]+\.py)`", everything):
        assert any(each.endswith(f"/{name}") for each in files), name


def test_every_verb_error_code_and_key_is_documented():
    everything = "\n".join(PAGES.values())
    keys = [name for kind in KINDS.shipped for name in KINDS[kind].model_fields]
    names = [*VERBS, *Code, *KINDS.shipped, *keys, *ConfigFile.model_fields]
    assert [name for name in names if not re.search(rf"`\[?{name}[]`. ]", everything)] == []


def test_the_public_names_are_those_that_the_docs_list():
    assert [
        it for it in plugin.__all__ if f"`{it}`" not in PAGES[ROOT / "docs/how-to/plugins.md"]
    ] == []


def test_every_link_between_pages_leads_somewhere():
    for path, text in PAGES.items():
        for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            linked = path.parent / file if file else path
            assert linked.exists(), f"{path.name} links to {file}"
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.M) if heading else []
            slugs = [re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in titles]
            assert not heading or heading in slugs, f"{path.name} links to {file}#{heading}"


def test_the_index_links_to_every_page():
    index = ROOT / "docs/README.md"
    linked = {index.parent / file for file in re.findall(r"\]\(([^)#]+)", PAGES[index])}
    assert set(index.parent.rglob("*.md")) - linked == {index}


def test_every_page_that_a_source_file_names_exists():
    folders = ("core", "adapters", "bot", "benchmarks", "examples", "manifests")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file()]
    for path in [*PAGES, *(path for path in files if path.suffix != ".pyc")]:
        for page in re.findall(rb"\bdocs/[\w/-]+\.md", path.read_bytes()):
            assert (ROOT / page.decode()).exists(), f"{path.name} names {page.decode()}"
