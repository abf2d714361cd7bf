"""A real control plane on loopback. It has no nodes, so a stand-in kubelet reports on the pods."""

import itertools
import json
import select
import ssl
import subprocess
import textwrap
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from http.client import HTTPSConnection

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.processes import free_port
from tests.support.programs import program

WEB = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {app: web}}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: web
        image: shop:1
        args: [--fast, --safe]
        ports: [{containerPort: 80}]
        env: [{name: A, value: "1"}, {name: B, value: $(A)}]
        envFrom: [{configMapRef: {name: settings}}]
        resources: {limits: {cpu: 1000m, memory: 1024Mi}}
        readinessProbe: {httpGet: {port: 80}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {colour: blue}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80}]}
"""
_CONTROLLERS = "deployment,replicaset,statefulset,daemonset,disruption,garbagecollector"
_names = itertools.count(1)


def wait_for(check, seconds=60):
    """For the cluster's controllers, which tell nobody when they are done."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "the cluster never got there"
        time.sleep(0.05)
    return result


class Plane:
    def __init__(self, folder):
        self.folder, self.url = folder, f"https://127.0.0.1:{free_port()}"
        self.certificate = folder / "certs" / "apiserver.crt"
        self.kubeconfig, self._local = self.config_for("admin"), threading.local()

    def config_for(self, user, server=None):
        cluster = {"server": server or self.url, "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": f"{user}-token"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
            "current-context": "test",
        }
        path = self.folder / f"kubeconfig-{next(_names)}"
        path.touch(mode=0o600)
        path.write_text(json.dumps(config))
        return path

    def call(self, method, path, body=None):
        """Each thread keeps its connection, since a handshake costs more than a request."""
        if not hasattr(self._local, "connection"):
            trust = ssl.create_default_context(cafile=self.certificate)
            self._local.connection = HTTPSConnection(self.url.partition("//")[2], context=trust)
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": "Bearer admin-token", "Content-Type": kind}
        try:
            # The server closes a connection that has been idle, which then reads as ready.
            if (old := self._local.connection.sock) and select.select([old], [], [], 0)[0]:
                self._local.connection.close()
            self._local.connection.request(method, path, body and json.dumps(body), headers)
            response = self._local.connection.getresponse()
        except OSError:
            vars(self._local).pop("connection").close()
            raise
        answer = response.read()
        if response.status >= 300:
            raise OSError(answer)
        return answer

    def is_ready(self):
        with suppress(OSError):
            return self.call("GET", "/readyz")

    @contextmanager
    def down(self):
        """Kill the API server, and start it again after the block."""
        self.api_server.kill()
        self.api_server.wait()
        try:
            yield
        finally:
            self.api_server = self.start_api_server()
            wait_for(self.is_ready, 120)


@contextmanager
def control_plane(folder):
    plane, etcd = Plane(folder), f"http://127.0.0.1:{free_port()}"
    key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    (folder / "key").write_bytes(key)
    (folder / "tokens").write_text("admin-token,admin,1,system:masters\nlimited-token,limited,2\n")
    with ExitStack() as stack:

        def start(name, *flags):
            log = stack.enter_context((folder / f"{name}.log").open("w"))
            child = subprocess.Popen([program(name), *flags], cwd=folder, stdout=log, stderr=log)
            stack.callback(child.wait)
            stack.callback(child.kill)
            return child

        start(
            "etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
        )
        api_server = partial(
            start,
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={plane.url.rpartition(':')[2]}",
            "--cert-dir=certs",
            "--endpoint-reconciler-type=none",
            "--disable-admission-plugins=ServiceAccount",
            "--token-auth-file=tokens",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--service-account-key-file=key",
            "--service-account-signing-key-file=key",
            "--service-account-issuer=https://127.0.0.1",
            "--service-cluster-ip-range=10.96.0.0/16",
        )
        plane.start_api_server = api_server
        plane.api_server = api_server()
        wait_for(plane.is_ready, 120)
        start(
            "kube-controller-manager",
            f"--kubeconfig={plane.kubeconfig}",
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=200",
            f"--controllers={_CONTROLLERS},clusterrole-aggregation",
        )
        yield plane


def _status(pod):
    """An image with "broken" in its name can't be pulled. Any other runs and is ready."""
    containers = pod["spec"]["containers"]
    well = not any("broken" in each["image"] for each in containers)
    state = {"running": {}} if well else {"waiting": {"reason": "ImagePullBackOff"}}
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    return {
        "phase": "Running" if well else "Pending",
        "conditions": [{"type": "Ready", "status": str(well), "lastTransitionTime": now}],
        "containerStatuses": [
            {"name": it["name"], "image": it["image"], "ready": well, "state": state}
            for it in containers
        ],
    }


class Kube:
    """A namespace of one test's own, a folder of manifests for it, and a person with kubectl."""

    def __init__(self, plane, path):
        self.plane, self.path, self.name = plane, path, f"shop{next(_names)}"
        path.mkdir()

    @contextmanager
    def in_use(self):
        self.plane.call("POST", "/api/v1/namespaces", {"metadata": {"name": self.name}})
        done = threading.Event()
        kubelet = threading.Thread(target=self._kubelet, args=(done,))
        kubelet.start()
        try:
            yield self
        finally:
            done.set()
            kubelet.join()

    def _kubelet(self, done):
        while not done.wait(0.1):
            for pod in self.pods():
                path = f"/api/v1/namespaces/{self.name}/pods/{pod['metadata']['name']}"
                with suppress(OSError):
                    if "deletionTimestamp" in pod["metadata"]:
                        self.plane.call("DELETE", f"{path}?gracePeriodSeconds=0")
                    elif "containerStatuses" not in pod["status"]:
                        self.plane.call("PATCH", f"{path}/status", {"status": _status(pod)})

    def pods(self):
        return json.loads(self.plane.call("GET", f"/api/v1/namespaces/{self.name}/pods"))["items"]

    def pod_names(self):
        return {each["metadata"]["name"] for each in self.pods()}

    def report(self, pod, **status):
        """Have the kubelet say something else about a pod."""
        wait_for(lambda: all("containerStatuses" in each["status"] for each in self.pods()))
        path = f"/api/v1/namespaces/{self.name}/pods/{pod}/status"
        self.plane.call("PATCH", path, {"status": status})

    def run(self, binary, *args, given=None):
        where = [f"--kubeconfig={self.plane.kubeconfig}", f"--namespace={self.name}"]
        done = subprocess.run([binary, *where, *args], input=given, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def __call__(self, words, *more, given=None):
        return self.run(program("kubectl"), *words.split(), *more, given=given)

    def get(self, what):
        return json.loads(self(f"get {what} -ojson --show-managed-fields"))

    def container(self):
        return self.get("deployment/web")["spec"]["template"]["spec"]["containers"][0]

    def patch(self, what, body, *flags):
        self(f"patch {what}", *flags, "--patch", json.dumps(body))

    def create(self, text):
        self("create -f -", given=textwrap.dedent(text))

    def write(self, text, name="all.yaml"):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(textwrap.dedent(text))
        return self

    def edit(self, old, new, name="all.yaml"):
        text = (self.path / name).read_text()
        assert old in text
        self.write(text.replace(old, new), name)

    def deploy(self, text=WEB, *flags):
        self.write(text)("apply -f", str(self.path), *flags)
        return self.settled() if "kind: Deployment" in text else self

    def settled(self):
        self("rollout status deployment/web --timeout=60s")
        return self

    def target(self, name="network", environment="prod", extra="", kind="kubernetes"):
        path = f'path = "{self.path}"' if kind == "kubernetes" else ""
        kubeconfig = "" if "kubeconfig" in extra else f'kubeconfig = "{self.plane.kubeconfig}"'
        return f"""
[targets.{name}]
kind = "{kind}"
environment = "{environment}"
namespace = "{self.name}"
kubectl = "{program("kubectl")}"
{path}
{kubeconfig}
{extra}
"""


class Release:
    def __init__(self, kube, major=4):
        self.kube, self.binary = kube, program("helm", "helm3" if major == 3 else "base")
        kube.write("apiVersion: v2\nname: shop\nversion: 1.0.0\n", "Chart.yaml")

    def upgrade(self, template=None, *flags):
        if template:
            self.kube.write(template, "templates/all.yaml")
        self.kube.run(self.binary, "upgrade", "--install", "shop", str(self.kube.path), *flags)
        return self

    def target(self, name="network", environment="prod", extra=""):
        extra = f'release = "shop"\nbinary = "{self.binary}"\n{extra}'
        return self.kube.target(name, environment, extra, kind="helm")


def differences(plan):
    return {
        (change.address, diff.path): (diff.before, diff.after)
        for change in plan.changes
        for diff in change.diffs
    }
