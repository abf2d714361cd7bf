"""A stand-in for Render's REST API, written from its reference and its published client."""

from aiohttp import web

KEY = "rnd_StandInKey4Tests0nlyAbCdEf12"
TEAM, OTHER = "tea-c0ffee", "tea-decade"
_DEFAULT_LIMIT, _LARGEST_LIMIT = 20, 100
_WRAPPERS = {
    "owners": "owner",
    "services": "service",
    "postgres": "postgres",
    "key-value": "keyValue",
    "env-groups": "envGroup",
    "env-vars": "envVar",
    "secret-files": "secretFile",
    "custom-domains": "customDomain",
    "routes": "route",
    "headers": "header",
}


def _error(status, message, headers=None):
    return web.json_response({"id": "error", "message": message}, status=status, headers=headers)


def _variables(values):
    return [{"key": key, "value": value} for key, value in values.items()]


class Render:
    def __init__(self):
        self.lists = {name: [] for name in ("services", "postgres", "key-value", "env-groups")}
        self.lists["owners"] = [{"id": TEAM, "name": "Acme", "email": "a@b.test", "type": "team"}]
        self.objects = {}
        # By path: the answers that come before the true one.
        self.faults = {}
        self.asked = []
        self.routes = [web.get("/v1/{path:.*}", self._answer)]

    def _add(self, path, prefix, name, owner=TEAM, **fields):
        item = {"id": f"{prefix}-{len(self.lists[path]):020}", "name": name, "ownerId": owner}
        self.lists[path].append(item | {"createdAt": "2024-01-01T00:00:00Z"} | fields)
        return self.lists[path][-1]

    def service(self, name, kind="web_service", env=None, details=None, parts=None, **fields):
        commands = {"buildCommand": "npm ci", "startCommand": "npm start"}
        usual = {"env": "node", "runtime": "node", "plan": "starter", "region": "oregon"}
        usual = commands if kind == "static_site" else usual | {"envSpecificDetails": commands}
        defaults = {"repo": "https://git.test/acme/shop", "branch": "main", "rootDir": ""}
        defaults |= {"slug": name, "suspended": "not_suspended", "serviceDetails": usual}
        service = self._add("services", "srv", name, type=kind, **defaults | fields)
        service["serviceDetails"] = usual | (details or {})
        given = {"env-vars": _variables(env or {}), **(parts or {})}
        for part in ("env-vars", "secret-files", "custom-domains", "routes", "headers"):
            self.lists[f"services/{service['id']}/{part}"] = given.get(part, [])
        return service

    def postgres(self, name, password, **fields):
        names = {"databaseName": "shop_x1", "databaseUser": "shop_user", "version": "16"}
        host = self._add("postgres", "dpg", name, ipAllowList=[], **names | fields)["id"]
        url = f"postgresql://shop_user:{password}@{host}"
        self.objects[f"postgres/{host}/connection-info"] = info = {
            "password": password,
            "internalConnectionString": f"{url}/shop_x1",
            "externalConnectionString": f"{url}.oregon-postgres.render.com/shop_x1",
        }
        return host, info["internalConnectionString"]

    def key_value(self, name):
        host = self._add("key-value", "red", name, options={"maxmemoryPolicy": "allkeys_lru"})["id"]
        url = f"redis://{host}:6379"
        self.objects[f"key-value/{host}/connection-info"] = {"internalConnectionString": url}
        return url

    def group(self, name, env, services, **fields):
        links = [{"id": each["id"], "name": each["name"], "type": "web"} for each in services]
        group = self._add("env-groups", "evg", name, serviceLinks=links, **fields)
        self.objects[f"env-groups/{group['id']}"] = group | {"envVars": _variables(env)}

    async def _answer(self, request):
        path, query = request.match_info["path"], request.query
        self.asked.append((path, dict(query)))
        if request.headers.get("Authorization") != f"Bearer {KEY}":
            return _error(401, f"{request.headers.get('Authorization')} is unauthorized")
        if self.faults.get(path):
            return self.faults[path].pop(0)
        if path in self.objects:
            return web.json_response(self.objects[path])
        if path not in self.lists:
            return _error(404, "not found")
        limit = int(query.get("limit", _DEFAULT_LIMIT))
        if not 1 <= limit <= _LARGEST_LIMIT:
            return _error(400, "invalid limit")
        wrapper = _WRAPPERS[path.rpartition("/")[2]]
        entries = [
            {"cursor": f"c/{index}==", wrapper: item}
            for index, item in enumerate(self.lists[path])
            if "ownerId" not in query or query["ownerId"] == item["ownerId"]
        ]
        cursors = [None, *(entry["cursor"] for entry in entries)]
        if query.get("cursor") not in cursors:
            return _error(400, "invalid cursor")
        start = cursors.index(query.get("cursor"))
        return web.json_response(entries[start : start + limit])


def failing(status, times=1):
    header = "Ratelimit-Reset" if status == 429 else "Retry-After"
    return [_error(status, f"failed for {KEY}", {header: "0"}) for _ in range(times)]
