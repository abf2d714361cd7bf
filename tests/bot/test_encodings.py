"""No text file is read or written in the locale's encoding.

Ruff's PLW1514 sees only the calls on what it can tell is a path, which is few of them.
"""

import ast
import os
import pwd
import subprocess
import sys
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


def test_a_reply_is_printed_in_an_ascii_locale(tmp_path):
    user = pwd.getpwuid(os.getuid()).pw_name
    (tmp_path / "driftgate.toml").write_text(
        f'[roles]\napprovers = ["cli:{user}"]\n[targets.api]\nkind = "service"\n'
        '[runbooks.trim]\ndescription = "Trim the café"\ntargets = "api"\n'
        'reversibility = "lossless"\nimpact = "one"\nsteps = [{ run = ["true"] }]\n',
        encoding="utf-8",
    )
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run(
        [sys.executable, "-m", "driftgate_bot", "actions", "api"],
        cwd=tmp_path,
        env=os.environ | ascii_only,
        capture_output=True,
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert rb"Trim the caf\xe9" in done.stdout
