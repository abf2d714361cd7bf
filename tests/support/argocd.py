"""An Argo CD on loopback. Its routes, requests and fields are those of Argo CD's API definition."""

import asyncio
import copy
import json
from contextlib import asynccontextmanager

from aiohttp import web

from tests.support.loopback import serving

TOKEN = "argo-stand-in-token"
_SYNC_FIELDS = {
    "revision",
    "revisions",
    "sourcePositions",
    "prune",
    "infos",
    "retryStrategy",
    "appNamespace",
}


def annotation(found, key):
    return (found or {}).get("metadata", {}).get("annotations", {}).get(key, "")


def _is_skipped(found):
    return annotation(found, "argocd.argoproj.io/hook") == "Skip"


def _is_hook(found):
    keys = ("argocd.argoproj.io/hook", "helm.sh/hook")
    return any(annotation(found, key) for key in keys) and not _is_skipped(found)


def _has_option(found, option):
    return option in annotation(found, "argocd.argoproj.io/sync-options")


def item(kind, name, **fields):
    version = {"Deployment": "apps/v1", "Job": "batch/v1"}.get(kind, "v1")
    return {
        "apiVersion": version,
        "kind": kind,
        "metadata": {"name": name, "namespace": "shop"},
        **fields,
    }


def _masked(found, others):
    """Argo CD shows a Secret's values as runs of pluses, which differ where the values do."""
    if not found or found["kind"] != "Secret":
        return found
    same = {
        key for key, it in found["data"].items() if (others or {}).get("data", {}).get(key) == it
    }
    return {
        **found,
        "data": {key: "+" * (8 if key in same or others is None else 12) for key in found["data"]},
    }


class App:
    def __init__(self, name, *objects):
        self.name, self.commits = name, []
        self.spec = {
            "project": "default",
            "source": {"repoURL": "https://git.example.com/shop.git", "targetRevision": "main"},
            "destination": {"server": "https://kubernetes.default.svc", "namespace": "shop"},
        }
        self.commit(*objects)
        self.live, self.health, self.operation = copy.deepcopy(self.declared()), "Healthy", None
        self.compared, self.conditions, self.syncs = self.head, [], []
        self.outcome, self.syncing = "Succeeded", asyncio.Event()

    def commit(self, *objects):
        earlier = self.commits[-1] if self.commits else {}
        self.commits.append({**earlier, **{it["metadata"]["name"]: it for it in objects}})

    @property
    def head(self):
        return f"{len(self.commits):x}" * 40

    @property
    def has_several_sources(self):
        return "sources" in self.spec and "sourceHydrator" not in self.spec

    def declared(self, revision=None):
        objects = self.commits[int((revision or self.head)[0], 16) - 1]
        return {name: it for name, it in objects.items() if not _is_hook(it)}

    def pairs(self):
        declared = self.declared(self.compared)
        for name in {**declared, **self.live}:
            wanted, live = declared.get(name), self.live.get(name)
            group, _, version = (wanted or live)["apiVersion"].rpartition("/")
            key = {"kind": (wanted or live)["kind"], "name": name, "namespace": "shop"}
            yield {**key, **({"group": group} if group else {})}, version, wanted, live

    def json(self):
        resources = [
            {
                **key,
                "version": version,
                **(
                    {}
                    if _is_skipped(wanted)
                    else {"status": "Synced" if wanted == live else "OutOfSync"}
                ),
                **({"requiresPruning": True} if wanted is None else {}),
                **(
                    {"health": {"status": self.health, "message": "says why"}}
                    if "group" in key
                    else {}
                ),
            }
            for key, version, wanted, live in self.pairs()
        ]
        differing = (it for it in resources if it.get("status") == "OutOfSync")
        ignored = {
            key["name"]
            for key, _, wanted, live in self.pairs()
            if not wanted and annotation(live, "argocd.argoproj.io/compare-options")
        }
        state = "Synced" if all(it["name"] in ignored for it in differing) else "OutOfSync"
        revision = (
            {"revisions": [self.compared, "1.0.0"]}
            if self.has_several_sources
            else {"revision": self.compared}
        )
        status = {
            "sync": {"status": "Unknown" if self.conditions else state, **revision},
            "health": {"status": self.health},
            "resources": resources,
            "conditions": self.conditions,
            **({"operationState": self.operation} if self.operation else {}),
        }
        return {
            "metadata": {"name": self.name, "namespace": "argocd"},
            "spec": self.spec,
            "status": status,
        }

    def _sync_object(self, name, wanted, live, prune):
        if self.outcome == "Failed":
            return "SyncFailed"
        if wanted:
            self.live[name] = copy.deepcopy(wanted)
            return "Synced"
        if not prune or _has_option(live, "Prune=false"):
            return "PruneSkipped"
        del self.live[name]
        return "Pruned"

    def sync(self, request):
        pinned = request["revisions"][0] if "revisions" in request else request.get("revision")
        revision = pinned or self.head
        self.syncs.append(request)
        self.syncing.set()
        phase, results = self.outcome, []
        message = "one or more objects failed" if phase == "Failed" else "synced"
        # It waits for the confirmation even if it wasn't asked to prune.
        for key, _, wanted, live in self.pairs():
            if not wanted and _has_option(live, "Prune=confirm"):
                phase = "Running"
                message = f"waiting for pruning confirmation of /{key['kind']}/{key['name']}"
        for key, version, _, live in list(self.pairs()) if phase != "Running" else ():
            wanted = self.declared(revision).get(key["name"])
            if not _is_skipped(wanted):
                status = self._sync_object(key["name"], wanted, live, request.get("prune"))
                results.append({"group": "", **key, "version": version, "status": status})
        self.operation = {
            "operation": {"sync": {"revision": revision}, "info": request.get("infos", [])},
            "phase": phase,
            "message": message,
            "startedAt": "2025-01-07T03:00:00Z",
            "syncResult": {"revision": revision, "resources": results},
        }


def _error(status, code, message):
    return web.json_response({"error": message, "code": code, "message": message}, status=status)


class ArgoStandIn:
    def __init__(self):
        self.apps, self.url = {}, ""
        # Newer servers refuse a missing application as they do a forbidden one.
        self.admits_absence = False
        # A proxy's faults: given a request, whether it is answered with 502.
        self.loses_request = self.loses_answer = lambda request: False

    def add(self, name, *objects):
        return self.apps.setdefault(name, App(name, *objects))

    async def handle(self, request):
        if not self.loses_request(request):
            answer = await self._answer(request)
            if not self.loses_answer(request):
                return answer
        return web.Response(status=502, text="<h1>502 Bad Gateway</h1>", content_type="text/html")

    async def _answer(self, request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return _error(401, 16, "invalid session")
        name, _, rest = request.match_info["path"].strip("/").partition("/")
        if not name:
            chosen = (
                it for it in self.apps.values() if request.query["projects"] == it.spec["project"]
            )
            return web.json_response({"items": [it.json() for it in chosen] or None})
        if (app := self.apps.get(name)) is None:
            if self.admits_absence:
                return _error(404, 5, "not found")
            return _error(403, 7, "permission denied")
        if request.method != "GET" and request.content_type != "application/json":
            return web.Response(status=415, text="Invalid content type")
        match request.method, rest:
            case "GET", "":
                app.compared = app.head if request.query.get("refresh") else app.compared
                return web.json_response(app.json())
            case "GET", "managed-resources":
                return web.json_response({"items": [self._diff(*each) for each in app.pairs()]})
            case "GET", "manifests":
                return web.json_response(
                    {"manifests": list(map(json.dumps, app.commits[-1].values()))}
                )
            case "POST", "sync":
                return self._sync(app, await request.json())
            case "DELETE", "operation":
                app.operation["phase"] = "Failed"
                return web.json_response({})
        raise web.HTTPNotFound

    @staticmethod
    def _diff(key, _, wanted, live):
        shown = {"live": _masked(live, wanted), "wanted": _masked(wanted, None)}
        states = {
            "liveState": "live",
            "normalizedLiveState": "live",
            "targetState": "wanted",
            "predictedLiveState": "wanted",
        }
        version = str(hash(json.dumps(live)))
        return {
            **key,
            "resourceVersion": version,
            **{it: json.dumps(shown[side]) for it, side in states.items()},
        }

    @staticmethod
    def _sync(app, request):
        if unknown := set(request) - _SYNC_FIELDS:
            return _error(400, 3, f"unknown fields {unknown}")
        automated = app.spec.get("syncPolicy", {}).get("automated", {"enabled": False})
        if automated.get("enabled", True) and request.get("revision") != "main":
            return _error(400, 9, "Cannot sync: auto-sync currently set to main")
        if app.operation and app.operation["phase"] == "Running":
            return _error(400, 9, "another operation is already in progress")
        app.sync(request)
        return web.json_response(app.json())

    def target(self, name="network", environment="prod", extra='applications = "shop"'):
        return f"""
[targets.{name}]
kind = "argocd"
environment = "{environment}"
url = "{self.url}"
env.ARGOCD_AUTH_TOKEN = "{TOKEN}"
rollout_timeout = "0s"
{extra}
"""


@asynccontextmanager
async def open_argo():
    argo = ArgoStandIn()
    async with serving([web.route("*", "/api/v1/applications{path:.*}", argo.handle)]) as argo.url:
        yield argo
