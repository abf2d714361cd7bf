"""Following a value back through real code. No tool runs here: test_accept_proofs.py has those."""

import json
from pathlib import Path

import pytest

from driftgate_adapters.backends.terraform.tracing import inputs, resources
from driftgate_adapters.backends.terraform.tracing.code import Code, Layout
from driftgate_adapters.editing.text import CannotRewrite

ROOT = Path("/repo/net")
RULE = {"attributes": {"port": {"optional": True}}}
SCHEMA = {"attributes": {"tags_all": {"computed": True}}, "block_types": {"rule": {"block": RULE}}}
INSIDE = "module.m.a.b"


def code_of(files, **more):
    texts = {ROOT / name: text for name, text in files.items()}
    sources = [path for path in texts if ".tf" in path.suffixes]
    keys = {path: ".".join(path.parent.relative_to(ROOT).parts) for path in sources}
    modules = {key: [path for path in sources if keys[path] == key] for key in keys.values()}
    var_files = tuple(path for path in texts if ".tfvars" in path.suffixes)
    return Code(Layout(ROOT, texts, modules, var_files, **more))


def candidates(files, old, new, address="a.b", **more):
    found = resources.with_values(code_of(files, **more), address, new, old, SCHEMA)
    return [{path.name: text for path, text in each.edited.items()} for each in found]


def resource(body):
    return f'resource "a" "b" {{\n  {body}\n}}\n'


def call(*arguments):
    return "\n  ".join(['module "m" {', 'source = "./m"', *arguments]) + "\n}\n"


def in_module(variables, body, *arguments):
    declared = "".join(f'variable "{name}" {{\n{text}\n}}\n' for name, text in variables.items())
    return {"main.tf": call(*arguments), "m/main.tf": declared + resource(body)}


OPTIONAL = "type = object({ a = optional(number, 1), b = optional(bool) })\ndefault = {}"


@pytest.mark.parametrize("saved", [str, lambda it: "\ufeff" + it.replace("\n", "\r\n")])
@pytest.mark.parametrize(
    ("declared", "expression", "given", "old", "new", "written"),
    [
        ("", "var.x", "1 # why", 1, 2, "2 # why"),
        ("default = 1", "var.x", None, 1, 2, "2"),
        ("", "var.x", "1", "1", "2", "2"),
        ("default = {}", "try(var.x.a, var.x.b, 1)", None, 1, 2, "{\n    a = 2\n  }"),
        ("", 'lookup(var.x, "a", 1)', "{ b = 5 }", 1, 2, "{ b = 5, a = 2 }"),
        ("default = null", "coalesce(var.x, 1)", None, 1, 2, "2"),
        ("default = null", "var.x != null ? var.x : 1", None, 1, 2, "2"),
        ("", 'var.x ? "On" : "Off"', "true", "On", "Off", "false"),
        ("", "!var.x && 1 + 1 == 2", "true", False, True, "false"),
        ("", 'element(concat(var.x, [""]), 1)', '["a", "b"]', "b", "c", '["a", "c"]'),
        ("", "var.x * 60", "2", 120, 300, "5"),
        ("", '"log-${var.x}.txt"', '"a"', "log-a.txt", "log-b.txt", '"b"'),
        ("", 'concat(["a"], var.x)', '["b"]', ["a", "b"], ["a", "b", "c"], '["b", "c"]'),
        ("", "{ for k, v in var.x : k => v.n }", "{ a = { n = 1 } }", {"a": 1}, {"a": 2},
         "{ a = { n = 2 } }"),
        ("", 'merge({ A = "a" }, var.x)', '{ B = "b" }', {"A": "a", "B": "b"},
         {"A": "z", "B": "b"}, '{ B = "b", A = "z" }'),
        ("", "jsonencode(merge({ id = c.d.id }, var.x))", "{ n = 1 }", '{"id":"i","n":1}',
         '{"n":2,"id":"i"}', "{ n = 2 }"),
        ("type = map(string)", 'try(var.x.on ? "On" : "Off", var.x.word)', "{ on = true }",
         "On", "Off", "{ on = false }"),
        ("", "[for it in try(jsondecode(var.x), var.x) : it.n][0]", "[{ n = 1 }]", 1, 2,
         "[{ n = 2 }]"),
        ("", "var.x", "{ a = 1 }", {"a": 1}, {}, "{}"),
        (OPTIONAL, "var.x.a", "{ b = true }", 1, 2, "{ b = true, a = 2 }"),
    ],
)  # fmt: skip
def test_a_modules_idiom_leads_to_its_callers_argument(
    saved, declared, expression, given, old, new, written
):
    files = in_module({"x": declared}, f"v = {expression}", *([f"x = {given}"] if given else []))
    files = {name: saved(text) for name, text in files.items()}
    name = "x" if given or "\n" in written else "x     "
    best = candidates(files, {"v": old}, {"v": new}, INSIDE)[0]
    assert best == {"main.tf": saved(call(f"{name} = {written}"))}


def test_a_value_is_followed_through_two_modules_a_loop_and_a_local():
    files = {
        "main.tf": 'locals {\n  sizes = { a = { n = 1 }, "b.c" = { n = 1 } }\n}\n'
        + call("for_each = local.sizes", "x = each.value.n"),
        "m/main.tf": 'variable "x" {}\n' + call("y = var.x"),
        "m/m/main.tf": 'variable "y" {}\n' + resource("v = var.y"),
    }
    (only,) = candidates(files, {"v": 1}, {"v": 2}, 'module.m["b.c"].module.m.a.b')
    assert only == {"main.tf": files["main.tf"].replace("1 } }", "2 } }")}


def test_the_edit_that_leaves_other_resources_alone_comes_first():
    empty = "default = {}"
    files = in_module(
        {"tags": empty, "own": empty}, "tags = merge(var.tags, var.own)", 'tags = { A = "a" }'
    )
    files["m/other.tf"] = 'resource "a" "other" {\n  tags = var.tags\n}\n'
    first, second = candidates(files, {"tags": {"A": "a"}}, {"tags": {"A": "b"}}, INSIDE)
    assert 'own = {\n    A = "b"' in first["main.tf"] and '{ A = "b" }' in second["main.tf"]


def test_a_shared_map_is_overridden_where_it_is_passed():
    files = in_module({"tags": ""}, "tags = var.tags", "tags = local.tags")
    files["rest.tf"] = 'locals { tags = { A = "a" } }\n' + resource("tags = local.tags")
    best = candidates(files, {"tags": {"A": "a"}}, {"tags": {"A": "b"}}, INSIDE)[0]
    assert best == {"main.tf": call('tags = merge(local.tags, { A = "b" })')}


DYNAMIC = 'dynamic "rule" {\nfor_each = var.x\ncontent { port = rule.value.port }\n}'


@pytest.mark.parametrize(
    ("ports", "written"),
    [
        ([1, 3], "[{ port = 1 }, { port = 3 }]"),
        ([2], "[{ port = 2 }]"),
        ([1, 2, 3], "[{ port = 1 }, { port = 2 }, { port = 3 }]"),
    ],
)
def test_a_dynamic_block_is_edited_in_its_collection(ports, written):
    files = in_module({"x": ""}, DYNAMIC, "x = [{ port = 1 }, { port = 2 }]")
    old, new = ({"rule": [{"port": port} for port in each]} for each in ([2, 1], ports))
    assert candidates(files, old, new, INSIDE)[0] == {"main.tf": call(f"x = {written}")}


def test_a_block_that_a_flag_switches_is_switched():
    body = 'dynamic "rule" {\nfor_each = var.on ? [1] : []\ncontent { port = 1 }\n}'
    on, off = ({"rule": each} for each in ([{"port": 1}], []))
    for old, new, was, now in ((off, on, "false", "true"), (on, off, "true", "false")):
        files = in_module({"on": ""}, body, f"on = {was}")
        assert candidates(files, old, new, INSIDE)[0] == {"main.tf": call(f"on = {now}")}


def test_a_tag_that_only_the_provider_sets_is_edited_there():
    provider = 'provider "aws" {\n  default_tags {\n    tags = { A = "a", B = "b" }\n  }\n}\n'
    old, new = {"tags_all": {"A": "a", "B": "b"}}, {"tags_all": {"A": "a"}}
    (only,) = candidates({"p.tf": provider, "main.tf": resource("")}, old, new)
    assert only == {"p.tf": provider.replace(', B = "b"', "")}


def test_the_last_file_that_sets_a_variable_is_edited():
    files = {
        "main.tf": 'variable "x" { default = 0 }\n' + resource("v = var.x"),
        "terraform.tfvars": "x = 5\n",
        "a.auto.tfvars.json": '{\n  "x": 1\n}\n',
        "prod.tfvars": "# Ours.",
    }
    assert candidates(files, {"v": 1}, {"v": "${2}"}) == [
        {"a.auto.tfvars.json": '{\n  "x": "${2}"\n}\n'},
        {"prod.tfvars": '# Ours.\nx = "$${2}"\n'},
    ]


def test_files_are_taken_in_the_tools_order(tmp_path):
    values = ["terraform.tfvars", "terraform.tfvars.json", "a.auto.tfvars.json", "b.auto.tfvars"]
    for name in (*values, "own.tfvars", "a_override.tf", "b.tf", "b.tofu", "c.tf.json"):
        (tmp_path / name).touch()
    found = inputs.var_files(tmp_path, [tmp_path / "own.tfvars"])
    assert [path.name for path in found] == [*values, "own.tfvars"]
    for is_tofu, name in ((True, "b.tofu"), (False, "b.tf")):
        found = inputs.sources(tmp_path, reads_tofu_files=is_tofu)
        assert [path.name for path in found] == [name, "c.tf.json", "a_override.tf"]


@pytest.mark.parametrize("indent", [None, 2])
def test_json_syntax_is_followed_and_stays_json(indent):
    def document(tags, items, **more):
        body = {"tags": '${merge(local.tags, {"É" = "é"})}', "l": items, **more}
        content = {"locals": [{"tags": tags}], "resource": {"a": {"b": body}}}
        return json.dumps(content, indent=indent)

    files = {"main.tf.json": document({"A": "a", "B": "b"}, ["x", "y"], rule={"port": 1})}
    old = {"tags": {"A": "a", "B": "b", "É": "é"}, "l": ["x", "y"], "rule": [{"port": 1}]}
    new = {"tags": {"A": "${", "C": "c", "É": "é"}, "l": ["x"], "rule": [{"port": 2}], "n": 1}
    expected = document({"A": "$${", "C": "c"}, ["x"], rule={"port": 2}, n=1)
    assert candidates(files, old, new)[0] == {"main.tf.json": expected}


@pytest.mark.parametrize(
    ("declared", "body", "given", "why"),
    [
        ("", "v = 1", "1", "a module sets it, at m/main.tf:5"),
        ("", "w = 1", "1", "the module has no way to set v, at m/main.tf:4"),
        ("", "v = md5(var.x)", "1", "comes from md5(var.x), at m/main.tf:5"),
        ("", "v = var.x", "data.c.d.size", "comes from data.c.d.size, at main.tf:3"),
        ("", "v = var.x", 'md5("hunter2")', "comes from md5(…, at main.tf:3"),
        ("sensitive = true", "v = var.x", "1", "var.x is secret, at m/main.tf:1"),
    ],
)
def test_what_stands_in_the_way_is_named(declared, body, given, why):
    with pytest.raises(CannotRewrite) as raised:
        candidates(in_module({"x": declared}, body, f"x = {given}"), {"v": 1}, {"v": 2}, INSIDE)
    assert why in str(raised.value)


def test_a_default_that_the_environment_overrides_is_not_edited():
    files = {"main.tf": 'variable "x" { default = 1 }\n' + resource("v = var.x")}
    with pytest.raises(CannotRewrite, match="is set by TF_VAR_x"):
        candidates(files, {"v": 1}, {"v": 2}, from_environment=frozenset("x"))


def test_an_entry_joins_or_leaves_a_loop():
    def main(entries):
        return resource(f"for_each = {entries}\n  v = each.value.n")

    code = code_of({"main.tf": main("{ a = { n = 1 }, b = { n = 2 } }")})
    fewer = next(resources.without(code, 'a.b["a"]'))
    assert list(fewer.edited.values()) == [main("{ b = { n = 2 } }")]
    more = next(resources.with_instance(fewer, "a.b", "c", {"v": 3}))
    assert list(more.edited.values()) == [main("{ b = { n = 2 }, c = { n = 3 } }")]
