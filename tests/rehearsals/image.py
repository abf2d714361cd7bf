"""Build the image with buildah, and run it as the manual's `docker run` would.

It needs root on Debian, buildah and debootstrap, and reaches Debian's packages and PyPI. It asks
no image registry: Debian with its own Python stands in for the base image.
"""

import asyncio
import json
import os
import shutil
import signal
import ssl
import subprocess
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest

from tests.support.processes import SOCKET_MODE, answers, child_of, finish, free_port
from tests.support.programs import output, program
from tests.support.roots import Root
from tests.support.wheels import CHECKOUT, copy_checkout
from tests.support.world import team

pytestmark = pytest.mark.timeout(1800)
BASE = """
FROM scratch
ADD debian.tar /
COPY trusted.pem /etc/ssl/trusted.pem
RUN printf '[global]\\ncert = /etc/ssl/trusted.pem\\n' > /etc/pip.conf
ENV PATH=/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8
"""
SECRETS = [
    ".env",
    ".git/config",
    ".driftgate/digest.key",
    "terraform.tfstate",
    "bot/.env",
    "bot/driftgate_bot/.env.production",
    "bot/driftgate_bot/tokens.env",
    "bot/driftgate_bot/.env",
    "bot/id_ed25519",
    "core/.driftgate/digest.key",
    "adapters/driftgate_adapters/terraform.tfstate",
]
# What `--read-only --tmpfs /tmp:exec --volume …` mount. The arguments are the image's files, the
# two volumes, and the command.
MOUNTS = """
root=$1 config=$2 state=$3
shift 3
mkdir -p "$root/etc/driftgate"
mount --bind -o ro "$root" "$root"
mount --bind -o ro "$config" "$root/etc/driftgate"
mount --bind "$state" "$root/var/lib/driftgate"
mount -t proc proc "$root/proc"
mount -t tmpfs tmpfs "$root/tmp"
mount -t tmpfs tmpfs "$root/dev"
mkdir -m 1777 "$root/dev/shm"
for device in null urandom; do
    touch "$root/dev/$device"
    mount --bind "/dev/$device" "$root/dev/$device"
done
exec "$@"
"""
PLAYBOOK = """
- hosts: localhost
  connection: local
  gather_facts: false
  tasks:
  - name: Write the greeting
    ansible.builtin.copy: {dest: /var/lib/driftgate/greeting, content: hello}
"""


class Buildah:
    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *words):
        storage = (f"--root={self.folder}/images", f"--runroot={self.folder}/run")
        return output("buildah", *storage, "--storage-driver=vfs", *words).strip()

    def build(self, name, context, *flags):
        self("build", "--isolation=chroot", "--pull-never", f"--tag={name}", *flags, context)

    def files(self, name):
        return Path(self("mount", self("from", "--pull-never", name)))


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    if os.geteuid() or not all(map(shutil.which, ("buildah", "debootstrap"))):
        pytest.fail("run this as root, after `apt-get install buildah debootstrap`")
    yield Buildah(folder := tmp_path_factory.mktemp("buildah"))
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def base(buildah, pytestconfig):
    kept = pytestconfig.cache.mkdir("base-image")
    if not (kept / "debian.tar").exists():
        root, packages = buildah.folder / "debian", "python3-venv,python-is-python3"
        output("debootstrap", "--variant=minbase", f"--include={packages}", "bookworm", root)
        output("tar", "-cf", f"{root}.tar", "--exclude=*.deb", "-C", root, ".")
        shutil.move(f"{root}.tar", kept / "debian.tar")
    # Behind a proxy, pip must trust what this machine trusts.
    shutil.copy(ssl.get_default_verify_paths().cafile, kept / "trusted.pem")
    (kept / "Containerfile").write_text(BASE)
    buildah.build("base", kept)
    return "localhost/base"


@pytest.fixture(scope="module")
def context(buildah):
    """The checkout, with what someone who works in it may leave there."""
    copy_checkout(folder := buildah.folder / "context")
    for name in SECRETS:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("a secret")
    return folder


@pytest.fixture(scope="module")
def image(buildah, base, context):
    """Its files, and its settings."""
    (tools := buildah.folder / "tools").mkdir()
    # Without its mode, as a download is.
    shutil.copyfile(program("tofu"), tools / "tofu")
    flags = (f"--build-arg=BASE={base}", f"--build-context=tools={tools}")
    buildah.build("driftgate", context, f"--file={context}/manifests/Dockerfile", *flags)
    settings = json.loads(buildah("inspect", "--type=image", "driftgate"))["OCIv1"]["config"]
    return buildah.files("driftgate"), settings


class Container:
    def __init__(self, image, folder):
        self.files, self.settings = image
        self.config, self.state = folder / "config", folder / "state"
        self.config.mkdir()
        # A new volume starts as a copy of the image's folder.
        output("cp", "-a", self.files / "var/lib/driftgate", self.state)

    def start(self, *words, entrypoint=None, **streams):
        user, group = self.settings["User"].split(":")
        argv = [
            *("unshare", "--mount", "--pid", "--fork", "sh", "-ec", MOUNTS, "sh"),
            *(self.files, self.config, self.state),
            *("setpriv", "--no-new-privs"),
            *("unshare", f"--root={self.files}", f"--wd={self.settings['WorkingDir']}"),
            *(f"--setuid={user}", f"--setgid={group}"),
            *(entrypoint or self.settings["Entrypoint"]),
            *(words or self.settings["Cmd"]),
        ]
        env = dict(line.split("=", 1) for line in self.settings["Env"]) | SOCKET_MODE
        env["DRIFTGATE_DATABASE"] = "sqlite:////var/lib/driftgate/state.db"
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return asyncio.create_subprocess_exec(*argv, env=env, **pipes | streams)

    async def run(self, *words, **how):
        ran = await finish(await self.start(*words, **how))
        assert ran.code == 0, ran.out + ran.err
        return ran.out

    @asynccontextmanager
    async def serving(self):
        process = await self.start(stdout=None, stderr=None)
        try:
            yield process
        finally:
            with suppress(OSError, IndexError):
                os.kill(child_of(process.pid), signal.SIGKILL)
            await process.wait()


@pytest.fixture
def container(image, tmp_path):
    return Container(image, tmp_path)


def test_the_builder_is_given_the_packages_and_no_secret(buildah, context):
    (recipe := buildah.folder / "Everything").write_text("FROM scratch\nCOPY . /\n")
    buildah.build("context", context, f"--file={recipe}")
    root = buildah.files("context")
    given = {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}
    assert not given & set(SECRETS)
    assert set(output("git", "ls-files", "core", "adapters", "bot", cwd=CHECKOUT).split()) <= given


def test_the_folder_of_tools_is_optional(buildah, base, context):
    lines = (context / "manifests/Dockerfile").read_text().splitlines()
    stage, copy = (line for line in lines if "AS tools" in line or "--from=tools" in line)
    (recipe := buildah.folder / "NoTools").write_text(f"{stage}\nFROM {base}\n{copy}\n")
    buildah.build("no-tools", context, f"--file={recipe}")
    assert list((buildah.files("no-tools") / "usr/local/bin").iterdir()) == []


async def test_it_has_its_own_user_and_its_programs(container):
    assert "approve" in await container.run("--help")
    script = "id -un; git --version; git lfs version; ssh -V 2>&1; tofu version; pip check"
    said = await container.run(script, entrypoint=["sh", "-ec"])
    assert said.startswith("driftgate\n") and "OpenSSH" in said and "OpenTofu" in said


async def test_it_scans_fixes_and_stops(container, slack):
    port = free_port()
    top = f'slack.api_url = "{slack.url}/api/"\nhttp.listen = "127.0.0.1:{port}"'
    targets = """
[targets.site]
kind = "ansible"
environment = "prod"
playbook = "site.yml"
every = "1h"

[targets.network]
kind = "terraform"
environment = "staging"
path = "/var/lib/driftgate/network"
every = "1h"
"""
    (container.config / "driftgate.toml").write_text(team(top=top) + targets)
    (container.config / "site.yml").write_text(PLAYBOOK)
    root = Root(container.state / "network").write('resource "terraform_data" "it" { input = 1 }')
    output("chown", "-R", container.settings["User"], root.path)
    slack.groups["SSRE"] = ["UCY"]
    print(await container.run("doctor"))

    async with container.serving() as process:
        await answers(f"http://127.0.0.1:{port}/readyz", 200)
        for channel, target in (("CPROD", "site"), ("CSTAGING", "network")):
            card = await slack.card(target, channel)
            await slack.click("UANA", card, "Approve")
            await slack.until(lambda card=card: "Fixed and verified" in card.text, 180)
        first = child_of(process.pid)
        status = Path(f"/proc/{first}/status").read_text(encoding="utf-8")
        assert f"NSpid:\t{first}\t1\n" in status and "Uid:\t10001\t10001" in status
        os.kill(first, signal.SIGTERM)
        assert await process.wait() == 0
    assert (container.state / "greeting").read_text() == "hello"
    assert [resource["name"] for resource in root.state()["resources"]] == ["it"]
    await container.run("audit", "verify")
