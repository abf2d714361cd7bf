"""Real Terraform roots for tests."""

import json
import subprocess
import textwrap

from tests.support.programs import program

MOTD = """
resource "local_file" "motd" {
  filename = "motd.txt"
  content  = "welcome"
}
"""


class Root:
    def __init__(self, path, binary="tofu"):
        self.path, self.binary = path, program(binary)
        path.mkdir(parents=True, exist_ok=True)

    def __truediv__(self, name):
        return self.path / name

    def write(self, code, name="main.tf"):
        (self / name).parent.mkdir(parents=True, exist_ok=True)
        (self / name).write_text(textwrap.dedent(code))
        return self

    def edit(self, old, new, name="main.tf"):
        code = (self / name).read_text()
        assert old in code
        (self / name).write_text(code.replace(old, new))

    def run(self, *args, check=True):
        done = subprocess.run([self.binary, *args], cwd=self.path, capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stdout + done.stderr
        return done.stdout

    def build(self, code=None, *args):
        """Make the infrastructure, as its owners would have before driftgate came."""
        if code:
            self.write(code)
        self.run("init", "-input=false")
        self.run("apply", "-auto-approve", "-input=false", *args)
        return self

    def state(self):
        return json.loads((self / "terraform.tfstate").read_text())

    def target(self, name="network", environment="prod", extra=""):
        return f"""
[targets.{name}]
kind = "terraform"
environment = "{environment}"
path = "{self.path}"
binary = "{self.binary}"
{extra}
"""
