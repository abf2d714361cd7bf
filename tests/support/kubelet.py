"""A node on loopback whose kubelet serves logs, to which the real API server passes requests."""

from contextlib import asynccontextmanager
from datetime import UTC, datetime

from aiohttp import web

from tests.support.certificates import certificate
from tests.support.processes import free_port


def now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


class Kubelet:
    def __init__(self, name):
        # By container, and by whether it is the run before the last restart.
        self.name, self.logs, self.requests = name, {}, 0

    async def serve_log(self, request):
        self.requests += 1
        container, query = request.match_info["container"], request.query
        log = self.logs.get((container, query.get("previous") == "true"))
        if log is None:
            return web.Response(status=400, text=f'container "{container}" not found')
        lines = log.encode().splitlines(keepends=True)[-int(query.get("tailLines", 0)) :]
        return web.Response(body=b"".join(lines)[: int(query.get("limitBytes", 1 << 30))])


@asynccontextmanager
async def open_kubelet(kube):
    kubelet, port, app = Kubelet(f"node-{kube.name}"), free_port(), web.Application()
    app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", kubelet.serve_log)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    tls = certificate(kube.path.parent / "kubelet.pem")
    await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start()
    status = {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
    }
    kube.plane.call("POST", "/api/v1/nodes", {"metadata": {"name": kubelet.name}, "status": status})
    try:
        yield kubelet
    finally:
        kube.plane.call("DELETE", f"/api/v1/nodes/{kubelet.name}")
        await runner.cleanup()


def container(state, name="web", last=None, restarts=0):
    """The status of a container that isn't ready."""
    ended = {"terminated": {"finishedAt": now(), **last}} if last else {}
    status = {"name": name, "image": "shop", "ready": False, "restartCount": restarts}
    return {**status, "state": state, "lastState": ended}


def crashing(name="web", code=1, reason="Error"):
    waiting = {"waiting": {"reason": "CrashLoopBackOff"}}
    return container(waiting, name, {"exitCode": code, "reason": reason}, restarts=5)


def unready(*conditions):
    return [{"type": "Ready", "status": "False", "lastTransitionTime": now()}, *conditions]


def warn(kube, item, reason, message, times=1):
    about = {key: item["metadata"][key] for key in ("name", "namespace", "uid")}
    event = {
        "metadata": {"generateName": "event-"},
        "involvedObject": {"kind": item.get("kind", "Pod"), **about},
        "type": "Warning",
        "reason": reason,
        "message": message,
        "count": times,
        "lastTimestamp": now(),
    }
    kube.plane.call("POST", f"/api/v1/namespaces/{kube.name}/events", event)
