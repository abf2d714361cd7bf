"""Real Terragrunt layouts for tests."""

import os
import subprocess
import textwrap

from tests.support.programs import program

ROOT = """
remote_state {{
  backend  = "local"
  generate = {{ path = "backend.tf", if_exists = "overwrite" }}
  config   = {{ path = "{states}/${{path_relative_to_include()}}/terraform.tfstate" }}
}}
"""
VALUE = """
variable "value" {}
resource "terraform_data" "it" { input = var.value }
output "value" { value = var.value }
"""


class Layout:
    """`root.hcl`, `modules/value` and the units under `live`. The states are kept beside it."""

    def __init__(self, path, binary="tofu"):
        self.path, self.binary = path, program(binary)
        self.states = path.with_name("states")
        self.write("root.hcl", ROOT.format(states=self.states))
        self.write("modules/value/main.tf", VALUE)

    def __truediv__(self, name):
        return self.path / name

    def write(self, name, text):
        (self / name).parent.mkdir(parents=True, exist_ok=True)
        (self / name).write_text(textwrap.dedent(text))

    def edit(self, name, old, new):
        text = (self / name).read_text()
        assert old in text
        (self / name).write_text(text.replace(old, new))

    def unit(self, name, body, module="value", terraform=""):
        source = module if "::" in module else f"{'../' * (name.count('/') + 2)}modules//{module}"
        self.write(
            f"live/{name}/terragrunt.hcl",
            'include "root" { path = find_in_parent_folders("root.hcl") }\n'
            f'terraform {{\nsource = "{source}"\n{terraform}\n}}\n{body}\n',
        )

    def apply(self, name):
        """Make the infrastructure, as its owners would have before driftgate came."""
        own = {"TG_TF_PATH": str(self.binary), "TG_DOWNLOAD_DIR": str(self.states / "cache")}
        command = [program("terragrunt"), "run", "--no-auto-provider-cache-dir", "--", "apply"]
        done = subprocess.run(
            [*command, "-auto-approve"],
            cwd=self / f"live/{name}",
            env=os.environ | own,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr

    def files(self):
        found = (path for path in self.path.rglob("*") if ".git" not in path.parts)
        return {path: path.is_file() and path.read_bytes() for path in found}

    def target(self, path="live/*", name="network", extra=""):
        return f"""
[targets.{name}]
kind = "terragrunt"
environment = "prod"
path = "{path if "git =" in extra else self / path}"
binary = "{self.binary}"
terragrunt = "{program("terragrunt")}"
{extra}
"""
