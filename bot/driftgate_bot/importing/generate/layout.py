"""Where each part of a stack goes on the host: its name, instances, ports and secrets."""

import itertools
import posixpath
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote

from driftgate_bot.importing.model import (
    Database,
    KeyValue,
    Link,
    Property,
    ResourceKind,
    Secret,
    Service,
    ServiceType,
    Stack,
)

# The name of the host in the inventory, and of the target that sets it up.
SERVER = "server"
LOOPBACK = "127.0.0.1"
MAX_INSTANCES = 10
CONTAINER_RUNTIMES = ("docker", "image")
_FIRST_PORT = 10000
_LONGEST_NAME = 32
_RESERVED = (SERVER, "all", "default", "haproxy")
_PUBLIC = (ServiceType.WEB, ServiceType.STATIC)
_RENDER_CHECKOUT = "/opt/render/project/src/"
_DOMAIN = re.compile(r"(\*\.)?[a-z0-9][a-z0-9.-]*")
_EVICTION_POLICY = re.compile(r"noeviction|(allkeys|volatile)-(lru|lfu|random)|volatile-ttl")


def _words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.findall(r"[a-z0-9]+", plain.lower())


def _claim(wanted: str, taken: set[str], separator: str) -> str:
    numbered = (f"{wanted}{separator}{number}" for number in itertools.count(2))
    name = next(name for name in itertools.chain([wanted], numbered) if name not in taken)
    taken.add(name)
    return name


def ascii_domain(domain: str) -> str | None:
    """Return a domain as a Host header has it, or None if it isn't one."""
    try:
        name = domain.strip().rstrip(".").lower().encode("idna").decode()
    except UnicodeError:
        return None
    return name if _DOMAIN.fullmatch(name) else None


@dataclass(frozen=True)
class App:
    name: str
    service: Service

    @property
    def runs(self) -> bool:
        """Whether the import knows how to start it."""
        service = self.service
        if service.runtime in CONTAINER_RUNTIMES:
            return False
        return service.type is ServiceType.STATIC or bool(service.start_command)

    @property
    def listens(self) -> bool:
        return self.service.type in (*_PUBLIC, ServiceType.PRIVATE)

    @property
    def public(self) -> bool:
        return self.runs and self.service.type in _PUBLIC and not self.service.restricted

    @property
    def group(self) -> str:
        return f"service_{self.name.replace('-', '_')}"

    @property
    def instances(self) -> list[str]:
        """Return its hosts in the inventory. With two, one serves while the other restarts."""
        if self.service.disk or self.service.type is ServiceType.CRON:
            wanted = 1
        else:
            wanted = max(self.service.instances, 2 if self.listens else 1)
        return [f"{self.name}.{number + 1}" for number in range(min(wanted, MAX_INSTANCES))]

    @property
    def domains(self) -> list[str]:
        names = map(ascii_domain, self.service.domains if self.public else ())
        return list(dict.fromkeys(name for name in names if name))

    @property
    def health_path(self) -> str | None:
        """Return the path, encoded so that neither Jinja nor HAProxy finds syntax in it."""
        path = self.service.health_check_path
        if not (path and self.listens):
            return None
        return quote("/" + path.strip().removeprefix("/"), safe="/?=&%:@,+")

    @property
    def disk_in_release(self) -> str | None:
        """Return the disk's path within a release, if Render mounted it inside the checkout."""
        path = posixpath.normpath(self.service.disk.mount_path) if self.service.disk else ""
        return path.removeprefix(_RENDER_CHECKOUT) if path.startswith(_RENDER_CHECKOUT) else None


@dataclass(frozen=True)
class Postgres:
    name: str
    source: Database
    # The names of two variables in `.env`.
    password_from: str
    url_from: str

    @property
    def user(self) -> str:
        return self.source.user or self.name.replace("-", "_")

    @property
    def database(self) -> str:
        return self.source.database_name or self.name.replace("-", "_")

    def url(self, port: int) -> str:
        """Return its URL, with the password as a variable for `.env` to expand."""
        account = f"{quote(self.user, safe='')}:${{{self.password_from}}}"
        return f"postgresql://{account}@{LOOPBACK}:{port}/{quote(self.database, safe='')}"


@dataclass(frozen=True)
class Redis:
    name: str
    source: KeyValue

    @property
    def policy(self) -> str:
        given = self.source.maxmemory_policy or ""
        return given if _EVICTION_POLICY.fullmatch(given) else "allkeys-lru"


class Layout:
    def __init__(self, stack: Stack) -> None:
        self._names, self._variables = set(_RESERVED), set[str]()
        apps = {each.name: App(self._name(each.name), each) for each in stack.services}
        databases = {each.name: self._postgres(each) for each in stack.databases}
        stores = {each.name: Redis(self._name(each.name), each) for each in stack.key_values}
        self._by_name = apps, databases, stores
        self.all_apps = list(apps.values())
        self.apps = [app for app in self.all_apps if app.runs]
        self.databases, self.stores = list(databases.values()), list(stores.values())
        self.ports = dict(zip(self._listeners(), itertools.count(_FIRST_PORT)))
        values = (value for app in self.apps for value in app.service.variables.values())
        self.secrets = {
            secret: self._variable(secret.owner, secret.key)
            for secret in dict.fromkeys(value for value in values if isinstance(value, Secret))
        }
        public = [app for app in self.apps if app.public]
        # The service that gets the requests that match no domain.
        self.default_app = public[0] if len(public) == 1 else None

    def _name(self, raw: str) -> str:
        name = "-".join(_words(raw))
        if not name[:1].isalpha():
            name = f"app-{name}"
        return _claim(name[:_LONGEST_NAME].rstrip("-"), self._names, "-")

    def _variable(self, owner: str, key: str) -> str:
        # Without the prefix, a service named “slack” could be given driftgate's own token.
        return _claim("_".join(["APP", *_words(owner), key]).upper(), self._variables, "_")

    def _postgres(self, source: Database) -> Postgres:
        name = self._name(source.name)
        return Postgres(name, source, self._variable(name, "PASSWORD"), self._variable(name, "URL"))

    def _listeners(self) -> Iterator[str]:
        for app in self.all_apps:
            if app.listens:
                yield app.name
                yield from app.instances if app.runs else ()
        yield from (database.name for database in self.databases)
        yield from (store.name for store in self.stores)

    def linked(self, link: Link) -> App | Postgres | Redis:
        apps, databases, stores = self._by_name
        if link.kind is ResourceKind.DATABASE:
            return databases[link.name]
        return stores[link.name] if link.kind is ResourceKind.KEY_VALUE else apps[link.name]

    def has_public_port(self, app: App) -> bool:
        """Whether it is published on a port of its own, as no request on port 80 would reach it."""
        return app.public and not app.domains and app is not self.default_app

    def references(self, app: App) -> list[str]:
        """Return the variables of `.env` that a service needs."""
        names = []
        for value in app.service.variables.values():
            if isinstance(value, Secret):
                names.append(self.secrets[value])
            elif (
                isinstance(value, Link)
                and isinstance(database := self.linked(value), Postgres)
                and value.property in (Property.PASSWORD, Property.CONNECTION_STRING)
            ):
                names.append(database.password_from)
        return list(dict.fromkeys(names))
