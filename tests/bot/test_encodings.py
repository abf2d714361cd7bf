"""No text file is read or written in the locale's encoding.

Ruff's PLW1514 sees only the calls on what it can tell is a path, which is few of them.
"""

import ast
from pathlib import Path

TOP = Path(__file__).parents[2]


def uses_the_locale(call):
    name = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
    if any(keyword.arg == "encoding" for keyword in call.keywords):
        return False
    if name in ("read_text", "write_text"):
        return True
    if name not in ("open", "fdopen") or ast.unparse(call.func) in ("os.open", "tarfile.open"):
        return False
    values = [arg.value for arg in call.args if isinstance(arg, ast.Constant)]
    modes = [value for value in values if isinstance(value, str)]
    has_default_mode = not call.args or isinstance(call.func, ast.Name) or name == "fdopen"
    return "b" not in modes[0] if modes else has_default_mode


def test_every_text_file_is_opened_with_an_encoding():
    found = [
        f"{path.relative_to(TOP)}:{node.lineno}"
        for folder in ("core", "adapters", "bot")
        for path in (TOP / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call) and uses_the_locale(node)
    ]
    assert found == []
