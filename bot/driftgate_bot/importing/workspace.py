"""Reads a live Render workspace, by rewriting what the API returns as a blueprint."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from driftgate_bot.importing.api_shapes import (
    Json,
    Links,
    database_entry,
    key_value_entry,
    service_entry,
)
from driftgate_bot.importing.blueprint import to_stack
from driftgate_bot.importing.model import Category, Gap, Stack
from driftgate_bot.importing.render_api import RenderApi, open_api
from driftgate_bot.importing.secrecy import Secrecy
from driftgate_core.errors import BackendError, Code, Refusal
from driftgate_core.text import one_line, some

_VALUES = Gap(
    Category.ASSUMPTION,
    "envVars",
    "The API doesn't say which values are secret, so all are, but for plain settings such as "
    "numbers and switches. Copy the others from Render's dashboard.",
)


async def _choose(api: RenderApi, wanted: str | None) -> Json:
    owners = await api.every("owners", "owner")
    if not owners:
        raise Refusal(Code.NOT_FOUND, "The key has no workspace. Use another key.")
    name = (wanted or "").strip().casefold()
    matches = [
        owner
        for owner in owners
        if not name or name in (owner["id"].casefold(), owner["name"].casefold())
    ]
    if len(matches) == 1:
        return matches[0]
    choices = some([f"{owner['name']} ({owner['id']})" for owner in matches or owners], 50)
    problem = "The key has several workspaces" if matches else "The key has no such workspace"
    raise Refusal(
        Code.AMBIGUOUS if matches else Code.NOT_FOUND,
        one_line(f"{problem}. Give --workspace the name or ID of one: {choices}."),
    )


class _Reader:
    def __init__(self, api: RenderApi, owner: str) -> None:
        self._api, self._owner = api, owner
        self.links = Links()
        self.gaps = [_VALUES]

    async def blueprint(self) -> Json:
        databases = await self._list("postgres", "postgres", includeReplicas="false")
        stores = await self._list("key-value", "keyValue")
        for database in databases:
            info = await self._api.get(f"postgres/{database['id']}/connection-info")
            self.links.add_database(database, info)
        for store in stores:
            info = await self._api.get(f"key-value/{store['id']}/connection-info")
            self.links.add_key_value(store, info)
        groups = [
            await self._api.get(f"env-groups/{group['id']}") | {"name": group["name"]}
            for group in await self._list("env-groups", "envGroup")
        ]
        # Of two groups that set a variable, Render uses the newer.
        groups.sort(key=lambda group: group.get("createdAt", ""))
        services = [
            await self._service(service, groups)
            for service in await self._list("services", "service", includePreviews="false")
        ]
        return {
            "services": [*services, *map(key_value_entry, stores)],
            "databases": [database_entry(database) for database in databases],
            "envVarGroups": [self._group(group) for group in groups],
        }

    async def _list(self, path: str, wrapper: str, **query: str) -> list[Json]:
        """Return the workspace's running resources of one kind, each with a name of its own."""
        running = []
        for item in await self._api.every(path, wrapper, ownerId=self._owner, **query):
            if "suspended" in (item.get("suspended"), item.get("status")):
                detail = "It is suspended on Render, so it was left out."
                self.gaps.append(Gap(Category.UNSUPPORTED, item["name"], detail))
            else:
                running.append(item)
        uses = Counter(item["name"] for item in running)
        for item in running:
            if uses[item["name"]] > 1:
                item["name"] = f"{item['name']}-{item['id']}"
                detail = "Another resource has the same name, so its ID was added."
                self.gaps.append(Gap(Category.ASSUMPTION, item["name"], detail))
        return running

    def _note_files(self, owner: str, files: list[Json]) -> None:
        detail = "Secret files aren't copied. Put it on the host, where the service expects it."
        self.gaps += [
            Gap(Category.ACTION, f"{owner}.secretFiles.{file['name']}", detail) for file in files
        ]

    def _group(self, group: Json) -> Json:
        self._note_files(group["name"], group.get("secretFiles") or [])
        return {"name": group["name"], "envVars": self.links.entries(group.get("envVars") or [])}

    async def _service(self, service: Json, groups: list[Json]) -> Json:
        async def every(part: str, wrapper: str) -> list[Json]:
            return await self._api.every(f"services/{service['id']}/{part}", wrapper)

        entry = service_entry(service)
        entry["envVars"] = self.links.entries(await every("env-vars", "envVar")) + [
            {"fromGroup": group["name"]}
            for group in groups
            if any(link["id"] == service["id"] for link in group.get("serviceLinks") or [])
        ]
        self._note_files(service["name"], await every("secret-files", "secretFile"))
        if service["type"] in ("web_service", "static_site"):
            domains = await every("custom-domains", "customDomain")
            entry["domains"] = [domain["name"] for domain in domains]
        if service["type"] == "static_site":
            for part, wrapper in (("routes", "route"), ("headers", "header")):
                if rules := await every(part, wrapper):
                    entry[part] = rules
        return entry


async def _read(variables: Mapping[str, str], wanted: str | None) -> Stack:
    async with open_api(variables) as api:
        try:
            owner = await _choose(api, wanted)
            reader = _Reader(api, owner["id"])
            content = await reader.blueprint()
        except (AttributeError, LookupError, TypeError, ValueError):
            raise BackendError(
                "Render's answer isn't in the form that its API documents. Import a blueprint."
            ) from None
    secrecy = Secrecy(content, live=True, known=reader.links.passwords)
    stack = to_stack(content, f"the workspace {owner['name']}", secrecy)
    return replace(stack, gaps=(*reader.gaps, *stack.gaps))


def read_workspace(variables: Mapping[str, str], wanted: str | None) -> Stack:
    try:
        return asyncio.run(_read(variables, wanted))
    except BackendError as error:
        raise Refusal(Code.BACKEND, one_line(f"{error} Nothing was written.")) from None
