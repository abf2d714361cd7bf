"""A real apply that lasts until a file called `go` appears."""

from json import JSONDecodeError

from tests.support.processes import eventually

SLOW = """
resource "terraform_data" "slow" {
  depends_on = [local_file.motd]
  provisioner "local-exec" { command = "echo $$ >> runs; until [ -e go ]; do sleep 0.1; done" }
}
"""


def runs(root):
    return (
        [int(it) for it in (root / "runs").read_text().split()] if (root / "runs").exists() else []
    )


async def mid_apply(slack, root):
    card = await slack.card("#1 Drift")
    await slack.click("UANA", card, "Approve")
    await eventually(lambda: runs(root))
    return card


def saved(root):
    try:
        return "motd" in [resource["name"] for resource in root.state()["resources"]]
    except JSONDecodeError:
        # The tool empties the file before it writes it.
        return False
