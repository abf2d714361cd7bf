"""An edit changes the value that was meant and no other, and keeps the comments on the rest.

The files are written in many layouts. OpenTofu reads the HCL back.
"""

import copy
import itertools
import json
import re
from dataclasses import dataclass

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from driftgate_adapters.backends.terraform import blocks, hcl
from driftgate_adapters.editing import text, yaml_text
from tests.fuzz.mutation import examples
from tests.support.roots import Root

PLAIN = [1, 0, -2.5, True, False, "a", "b c", "é😀", "x-y", ""]
ODD = [
    *(None, 1e21, 1e-7, 2**53, "no", "1", "1e3", "0o7", "~", "a: b", "- #", "it's", '"', "\\"),
    *("${x}", "$${x}", "%{y}", "$", "a\n", " a\n\n b\n", "a\n  \n", "a\nb", "a\r\n", "\t", "E\n"),
    *("\x7f", "\x85", "\u2028", "\ufeff", "a\x0c\n", "${x}\n", "\n", "a\n\n"),
]
KEYS = ["a", "b", "name", "long_key", "x.y/z"]
NEW_KEYS = ["new", "for", "null", "true", "on", "1", "a b", "${k}", "é", "#"]


def values(leaves, keys):
    def larger(inner):
        return st.lists(inner, max_size=3) | st.dictionaries(
            st.sampled_from(keys), inner, max_size=3
        )

    return st.recursive(st.sampled_from(leaves), larger, max_leaves=8)


OLD = st.dictionaries(st.sampled_from(KEYS), values([*PLAIN, "l1\nl2\n"], KEYS), min_size=1)
NEW = st.sampled_from(PLAIN + ODD) | values(PLAIN + ODD, KEYS + NEW_KEYS)
RANDOM = st.randoms(use_true_random=True)


def members(value):
    if isinstance(value, dict):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, list) else []


def paths(value, above=()):
    for key, item in members(value):
        yield (*above, key), item
        yield from paths(item, (*above, key))


@dataclass
class Edit:
    kind: str
    path: tuple
    value: object

    @classmethod
    def chosen(cls, old, new, random):
        path, item = random.choice(list(paths(old)))
        kind = random.choice(["replace", "remove", "add"])
        if kind == "add" and isinstance(item, dict | list):
            key = random.choice(NEW_KEYS) if isinstance(item, dict) else len(item)
            return cls(kind, (*path, key), new)
        return cls("remove" if kind == "remove" else "replace", path, new)

    def made_to(self, old):
        owner = new = copy.deepcopy(old)
        for key in self.path[:-1]:
            owner = owner[key]
        if self.kind == "remove":
            del owner[self.path[-1]]
        elif self.kind == "add" and isinstance(owner, list):
            owner.append(self.value)
        else:
            owner[self.path[-1]] = self.value
        return new


class Writer:
    """Writes a value in a random layout, and remembers what each comment is about."""

    def __init__(self, random):
        self.random, self.comments = random, {}

    def comment(self, path, *forms):
        if self.random.random() < 0.6:
            return ""
        self.comments[name := f"note-{len(self.comments)}."] = path
        return self.random.choice(forms).replace("@", name)

    def saved(self, content):
        forms = [content, content, content.replace("\n", "\r\n"), content.removesuffix("\n")]
        return self.random.choice(forms)

    def check_comments(self, edited, edit):
        for name, path in self.comments.items():
            if path[: len(edit.path)] != edit.path:
                assert edited.count(name) == 1, f"{name} is lost from\n{edited}"

    def hcl(self, value, path=(), indent="  "):
        if not isinstance(value, dict | list):
            return json.dumps(value, ensure_ascii=False)
        is_object, inner, pick = isinstance(value, dict), indent + "  ", self.random.choice
        is_long, parts = pick([True, False]), []
        for number, (key, item) in enumerate(members(value), 1):
            here, is_last = (*path, key), number == len(value)
            name = pick([hcl.key(key), f'"{key}"']) + pick([" = ", "=", ": "]) if is_object else ""
            if is_long and is_object and item == "l1\nl2\n":
                forms = ["<<E\nl1\nl2\nE", f"<<-E\n{inner}  l1\n{inner}  l2\n{inner}E"]
                parts.append(f"\n{inner}{name}{pick(forms)}")
                continue
            part = name + self.hcl(item, here, inner) + self.comment(here, " /* @ */")
            comma = pick([",", ""]) if is_last or (is_long and is_object) else ","
            if is_long:
                above = self.comment(here, f"\n{inner}# @", f"\n\n{inner}// @")
                parts.append(f"{above}\n{inner}{part}{comma}{self.comment(here, ' # @')}")
            else:
                parts.append(f" {part}{comma}")
        end = self.comment(path, f"\n{inner}# @") + f"\n{indent}" if is_long else " "
        return ("{%s}" if is_object else "[%s]") % ("".join(parts) + end)

    def flow(self, value, path, indent):
        if not isinstance(value, dict | list):
            return json.dumps(value, ensure_ascii=False)
        is_object, is_long, parts = isinstance(value, dict), self.random.random() < 0.4, []
        for number, (key, item) in enumerate(members(value), 1):
            part = (f"{key}: " if is_object else "") + self.flow(item, (*path, key), indent + " ")
            part += "," if number < len(value) or self.random.random() < 0.3 else ""
            note = self.comment((*path, key), " # @") if is_long else ""
            parts.append(f"\n{indent}  {part}{note}" if is_long else f" {part}")
        end = f"\n{indent} " if is_long else ""
        return ("{%s}" if is_object else "[%s]") % ("".join(parts) + end)

    def yaml(self, value, path=(), indent=""):
        lines, pick = [], self.random.choice
        for key, item in members(value):
            here, is_key = (*path, key), isinstance(value, dict)
            lines.append(self.comment(here, f"{indent}# @\n", "\n# - @\n"))
            head, inner = indent + (f"{key}:" if is_key else "-"), indent + "  "
            if members(item) and pick([True, True, False]):
                inner = indent if is_key and isinstance(item, list) and pick([0, 1]) else inner
                body = self.yaml(item, here, inner)
                if not is_key and re.match(" +[^ #]", body) and pick([True, True, False]):
                    lines.append(f"{head} {body.lstrip()}")
                else:
                    lines.append(f"{head}{self.comment(here, ' # @')}\n{body}")
            elif item == "l1\nl2\n":
                lines.append(f"{head} |{self.comment(here, ' # @')}\n{inner}l1\n{inner}l2\n")
            else:
                forms = [self.flow(item, here, inner)]
                forms += [item, f"'{item}'"] if item and isinstance(item, str) else []
                lines.append(f"{head} {pick(forms)}{self.comment(here, ' # @')}\n")
        return "".join(lines)


def exact(value):
    """Return a form in which 1 isn't true."""
    return json.dumps(value, sort_keys=True)


@examples(150)
@given(OLD, NEW, RANDOM)
def test_yaml(old, new, random):
    writer, edit = Writer(random), Edit.chosen(old, new, random)
    body = writer.yaml(old) if random.random() < 0.9 else writer.flow(old, (), "") + "\n"
    end = "# end\n" if body.endswith("l2\n") else random.choice(["", "# end\n"])
    source = random.choice(["", text.BOM]) + writer.saved(f"first: 1 # kept\n---\n{body}{end}")
    assert exact([*yaml.safe_load_all(source)]) == exact([{"first": 1}, old])
    edited = yaml_text.with_value(source, 1, wanted := edit.made_to(old))
    assert exact([*yaml.safe_load_all(edited)]) == exact([{"first": 1}, wanted]), source
    assert "# kept" in edited and end.strip() in edited
    # Of items that are alike, any may be the one to go.
    lists = (item for _, item in [*paths(old), *paths(wanted)] if isinstance(item, list))
    if all(len({exact(each) for each in items}) == len(items) for items in lists):
        writer.check_comments(edited, edit)


def splices(node, edit):
    def member(owner, key):
        return owner.entries[key] if isinstance(key, str) else owner.of("expression")[key]

    def value(found):
        return found.core if found.kind == "expression" else found.value

    *above, last = edit.path
    for key in above:
        node = value(member(node, key))
    if edit.kind == "replace":
        return [blocks.replacement(value(member(node, last)), edit.value)]
    if edit.kind == "remove":
        return blocks.without(node, member(node, last))
    if isinstance(last, str):
        return blocks.new_entry(node, last, edit.value)
    return blocks.new_items(node, [edit.value], [])


@examples(100)
@given(OLD, NEW, RANDOM)
def test_json(old, new, random):
    edit, indent = Edit.chosen(old, new, random), random.choice([None, 0, 2, "\t"])
    source = Writer(random).saved(json.dumps(old, indent=indent, ensure_ascii=False) + "\n")
    (top,) = hcl.parse("a.tfvars.json", source).of("object")
    edited = text.spliced(source, splices(top, edit))
    assert exact(json.loads(edited)) == exact(edit.made_to(old)), source


def test_hcl(tmp_path):
    root, wanted, numbers = Root(tmp_path), {}, itertools.count()

    @examples(150)
    @given(OLD, NEW, RANDOM)
    def write(old, new, random):
        name, writer, edit = f"n{next(numbers)}", Writer(random), Edit.chosen(old, new, random)
        source = f'output "{name}" {{\n  value = {writer.hcl(old)}\n}}\n'
        source = source if "<<" in source else writer.saved(source)
        (block,) = hcl.parse("a.tf", source).of("block")
        edited = text.spliced(source, splices(block.entries["value"].value, edit))
        writer.check_comments(edited, edit)
        (root / f"{name}.tf").write_bytes(edited.encode())
        wanted[name] = edit.made_to(old), edited

    write()
    root.run("apply", "-auto-approve", "-no-color")
    read = json.loads(root.run("output", "-json"), parse_int=float)
    for name, (value, edited) in wanted.items():
        as_floats = json.loads(exact(value), parse_int=float)
        assert exact(read[name]["value"]) == exact(as_floats), edited


@pytest.mark.parametrize("word", ["1e3", "1.5E3", "0o7", "089", "y"])
def test_text_that_kubernetes_would_take_for_another_type_is_quoted(word):
    assert yaml_text.with_value("a: b\n", 0, {"a": word}) == f'a: "{word}"\n'
