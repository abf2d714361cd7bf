"""Install the wheel and a git URL as a user does: from PyPI's newest libraries, with no pins."""

import json
import sys
import tomllib
import venv

import pytest

from tests.support import wheels
from tests.support.programs import output

pytestmark = pytest.mark.timeout(1800)
PROJECT = tomllib.loads((wheels.CHECKOUT / "pyproject.toml").read_text())["project"]
EXTRAS = sorted(PROJECT["optional-dependencies"].keys() - {"dev"})
# Prints the libraries that driftgate's modules import and that aren't installed.
MISSING = """
import importlib, json, pkgutil
missing = set()
for name in ("driftgate_core", "driftgate_adapters", "driftgate_bot"):
    for path in importlib.import_module(name).__path__:
        for module in pkgutil.walk_packages([path], f"{name}.", onerror=lambda name: None):
            try:
                if not module.name.endswith("__main__"):
                    importlib.import_module(module.name)
            except ModuleNotFoundError as error:
                missing.add(error.name.partition(".")[0])
print(json.dumps(sorted(missing)))
"""
LIBRARIES = {
    "ansible": {"ansible"},
    "aws": {"boto3", "botocore"},
    "mcp": {"mcp", "mcp_types", "anyio"},
    "notify": {"apprise", "requests"},
    "postgres": {"asyncpg"},
}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_each_extra_brings_what_it_needs_and_the_demo_runs(tmp_path, monkeypatch, source):
    if source == "wheel":
        url = wheels.build_wheel(tmp_path / "dist").as_uri()
    else:
        url = wheels.git_url(tmp_path / "repository")
    monkeypatch.chdir(tmp_path)
    venv.create("venv", symlinks=True)
    pip = (sys.executable, "-m", "pip", "--python=venv")

    assert sorted(LIBRARIES) == EXTRAS
    for count in range(len(EXTRAS) + 1):
        extras, later = EXTRAS[:count], EXTRAS[count:]
        output(*pip, "install", "--no-compile", f"driftgate[{','.join(extras)}] @ {url}")
        missing = set(json.loads(output("venv/bin/python", "-I", "-c", MISSING)))
        assert missing <= {library for extra in later for library in LIBRARIES[extra]}, extras
        assert "approve" in output("venv/bin/driftgate", "--help")
    output(*pip, "check")
    assert "#1 verified" in output(tmp_path / "venv/bin/driftgate", "demo", given="approve 1\n")
