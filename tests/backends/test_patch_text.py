"""The editing of HCL and YAML, on the shapes that people write."""

import copy
import textwrap
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from driftgate_adapters.backends._shared.diff import Secret
from driftgate_adapters.backends.terraform.tracing import resources
from driftgate_adapters.backends.terraform.tracing.code import Code, Layout
from driftgate_adapters.editing import text, yaml_text
from tests.support.repository import Repository

RULE = {"attributes": {"port": {"optional": True}, "cidrs": {"optional": True}}}
SCHEMA = {
    "attributes": {"tags_all": {"computed": True}},
    "block_types": {"ingress": {"block": RULE}},
}
HTTPS, SSH = {"port": 443, "cidrs": ["10.0.0.0/8"]}, {"port": 22, "cidrs": ["0.0.0.0/0"]}
INGRESS = "ingress {\n  port  = 443\n  cidrs = [var.ours]\n}"


def resource(body):
    return f'# é\nresource "a" "b" {{\n{textwrap.indent(body, "  ")}\n}}\n'


def edited(source, wanted, live):
    file = Path("/nowhere/main.tf")
    code = Code(Layout(file.parent, {file: source}, {"": [file]}))
    return next(resources.with_values(code, "a.b", live, wanted, SCHEMA)).edited[file]


@pytest.mark.parametrize("saved", [str, lambda it: "\ufeff" + it.replace("\n", "\r\n")])
@pytest.mark.parametrize(
    ("before", "wanted", "live", "after"),
    [
        ("n = -1 # why", {"n": -1}, {"n": 2.5}, "n = 2.5 # why"),
        ('s = "a"', {"s": "a"}, {"s": '${x} %{y} "q"\n'}, r's = "$${x} %%{y} \"q\"\n"'),
        ('name = "a"', {"on": False}, {"on": True}, 'name = "a"\non   = true'),
        ("a = 1\nb = 2 # gone", {"b": 2}, {"b": None}, "a = 1"),
        (
            'tags = {\n  # who\n  Team = "a"\n  Env  = var.env\n  Old  = "x"\n}',
            {"tags": {"Team": "a", "Env": "p", "Old": "x"}, "tags_all": {}},
            {"tags": {"Team": "b", "Env": "p", "a:b": "c"}, "tags_all": {"Team": "b"}},
            'tags = {\n  # who\n  Team = "b"\n  Env  = var.env\n  "a:b" = "c"\n}',
        ),
        (
            'tags = { A = "a" }',
            {"tags": {"A": "a"}},
            {"tags": {"A": "a", "B": "b"}},
            'tags = { A = "a", B = "b" }',
        ),
        (
            'tags = { A = "a", B = "b" }',
            {"tags": {"A": "a", "B": "b"}},
            {"tags": {"A": "a", "C": "c"}},
            'tags = { A = "a", C = "c" }',
        ),
        (
            'l = [\n  "a", # one\n  "b",\n  "c" # three\n]',
            {"l": ["a", "b", "c"]},
            {"l": ["a", "c", "d"]},
            'l = [\n  "a", # one\n  "c", # three\n  "d",\n]',
        ),
        (
            "p = jsonencode({ A = 1, B = local.b })",
            {"p": '{"A":1,"B":2}'},
            {"p": '{"B":2,"A":3}'},
            "p = jsonencode({ A = 3, B = local.b })",
        ),
        (
            INGRESS,
            {"ingress": [HTTPS]},
            {"ingress": [HTTPS | {"port": 8443}]},
            INGRESS.replace("443", "8443"),
        ),
        (
            INGRESS,
            {"ingress": [HTTPS]},
            {"ingress": [SSH, HTTPS]},
            INGRESS + '\n\ningress {\n  port  = 22\n  cidrs = ["0.0.0.0/0"]\n}',
        ),
        (
            INGRESS + "\n\n# ssh\n" + INGRESS.replace("443", "22"),
            {"ingress": [SSH, HTTPS]},
            {"ingress": [HTTPS]},
            INGRESS,
        ),
    ],
)
def test_hcl_keeps_its_comments_and_layout(saved, before, wanted, live, after):
    assert edited(saved(resource(before)), wanted, live) == saved(resource(after))


@pytest.mark.parametrize(
    ("body", "live", "why"),
    [
        ("v = local.a.b", 2, "comes from local.a.b, at main.tf:3"),
        ('v = "a-${var.b}"', 2, "a template, at main.tf:3"),
        ('v = templatefile("a", {})', 2, "from templatefile"),
        ("v = [for a in b : a]", 2, "in b : a], at main.tf:3"),
        ("v = 1", Secret(2), "secret"),
        ("v = 1", {"inner": [Secret(2)]}, "secret"),
    ],
)
def test_what_is_not_a_literal_is_pointed_at(body, live, why):
    with pytest.raises(text.CannotRewrite, match=why):
        edited(resource(body), {"v": 1}, {"v": live})


def test_a_heredoc_stays_one():
    made = edited(resource("t = <<-E\n  a\nE"), {"t": "a\n"}, {"t": "b\n c\n"})
    assert made == resource("t = <<-E\n  b\n   c\nE")


MANIFEST = """\
# Top.
spec:
  replicas: 2 # not 1
  paused: "no"
  containers:
  - image: web:1   # pinned
    name: web
    args: [--a, --b]
    env:
    # Why.
    - {name: A, value: "1"}
    - name: B
      value: |
        two

  # A helper.
  - name: side
    image: 'side:1'
# End.
"""


def changed(change):
    value = yaml.safe_load(MANIFEST)
    change(value["spec"], *value["spec"]["containers"])
    return yaml_text.with_value(MANIFEST, 0, value)


@pytest.mark.parametrize(
    ("change", "old", "new"),
    [
        (lambda spec, web, side: spec.update(replicas=5), "2 # not", "5 # not"),
        (lambda spec, web, side: web.update(image="web:2"), "web:1 ", "web:2 "),
        (lambda spec, web, side: side.update(image="side:2"), "side:1", "side:2"),
        (lambda spec, web, side: web["env"][0].update(value="y"), '"1"', '"y"'),
        (lambda spec, web, side: spec.pop("paused"), '  paused: "no"\n', ""),
        (lambda spec, web, side: side.update(tty="on"), "'side:1'\n", "'side:1'\n    tty: 'on'\n"),
        (lambda spec, web, side: web["env"].append({"name": "C"}), "two\n", "two\n    - name: C\n"),
        (
            lambda spec, web, side: spec["containers"].pop(),
            "  - name: side\n    image: 'side:1'\n",
            "",
        ),
    ],
)
def test_yaml_changes_in_one_place(change, old, new):
    assert changed(change) == MANIFEST.replace(old, new)


VALUES = st.recursive(
    st.sampled_from([1, True, "a", "no", "1", "a: b", "- #", "é\n", "x\n y"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "k"]), inner)
    ),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.data())
@pytest.mark.slow
def test_any_value_can_be_put_anywhere_in_yaml(data):
    value = copy.deepcopy(yaml.safe_load(MANIFEST))
    owner = value["spec"]
    while True:
        key = data.draw(
            st.sampled_from([*owner, "new"] if isinstance(owner, dict) else range(len(owner)))
        )
        if key == "new" or not isinstance(owner[key], dict | list) or data.draw(st.booleans()):
            break
        owner = owner[key]
    owner[key] = data.draw(VALUES)
    made = yaml_text.with_value(MANIFEST, 0, value)
    assert yaml.safe_load(made) == value and "# Top." in made and "# End." in made


def test_a_value_that_an_anchor_shares_is_left_alone():
    with pytest.raises(text.CannotRewrite, match="anchor"):
        yaml_text.with_value("a: &x {b: 1}\nc: *x\n", 0, {"a": {"b": 2}, "c": {"b": 1}})


@pytest.mark.parametrize("old", ["a\nb", "\ufeffa\r\nb\r\n", "a\x0cb\n\u2028b\n", None])
def test_git_takes_the_diff_of_any_file(tmp_path, old):
    repository, new = Repository(tmp_path), (old or "b").replace("b", "c")
    repository.commit({"é dir/a b": old} if old else {})
    repository.apply(text.diff("é dir/a b", old, new, 1))
    assert (tmp_path / "é dir/a b").read_bytes().decode() == new
