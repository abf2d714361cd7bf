"""Scans of a real control plane, and of hosts that are folders on this machine."""

import sys
from pathlib import Path

from benchmarks.measure import Row, alternate, opened, scanned, timed, tool
from tests.support.cluster import WEB, Kube, control_plane
from tests.support.playbooks import Playbook
from tests.support.programs import program
from tests.support.world import team

TASKS = """
- name: Make the folder
  file: {path: "{{ home }}/etc", state: directory}
- name: Write the motd
  copy: {dest: "{{ home }}/motd", content: "welcome\\n"}
- name: Set the limit
  lineinfile: {path: "{{ home }}/etc/limits", line: nofile=4096, create: true}
"""


async def kubernetes(folder, rounds):
    """250 each of Deployments and Services, and 500 ConfigMaps."""
    one = (
        WEB.replace("replicas: 2", "replicas: 0")
        + "---"
        + WEB.split("---")[1].replace("settings", "settings-b")
    )
    text = "---".join(
        one.replace("web", f"web{n}").replace("settings", f"c{n}") for n in range(250)
    )
    with control_plane(folder) as plane:
        kube = Kube(plane, folder / "manifests").write(text)
        kube("create namespace", kube.name)
        kube("apply --server-side -f", str(kube.path))
        for number in range(10):
            kube.patch(f"configmap/c{number}", {"data": {"colour": "red"}})
        where = (f"--kubeconfig={plane.kubeconfig}", f"--namespace={kube.name}")
        diff = (program("kubectl"), *where, "diff", "--server-side", "--force-conflicts", "-f")
        async with opened(folder, team() + kube.target()) as app:
            ours, theirs = await alternate(
                rounds, lambda: scanned(app, 10), lambda: timed(tool(*diff, kube.path, codes=[1]))
            )
    return [Row("Scan of 1,000 Kubernetes objects", ours, "s", 1.0, theirs)]


async def ansible(folder, rounds):
    book = Playbook(folder / "book", [f"web{number}" for number in range(20)]).play(TASKS)
    # The tests' way to hurry Ansible would favour our side.
    (book / ".python/sitecustomize.py").unlink()
    play = (Path(sys.executable).with_name("ansible-playbook"), "-i", "hosts.json", "site.yml")
    await tool(*play, cwd=book.path)
    for host in ("web1", "web2"):
        book.on(host).write_text("edited")
    async with opened(folder, team() + book.target()) as app:
        ours, theirs = await alternate(
            rounds,
            lambda: scanned(app, 2),
            lambda: timed(tool(*play, "--check", "--diff", cwd=book.path)),
        )
    return [Row("Ansible scan of 20 hosts", ours, "s", 1.1, theirs)]
