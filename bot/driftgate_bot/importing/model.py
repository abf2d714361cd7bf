"""What an import has read, whether from a blueprint or from a live workspace.

It holds no secret value. Names are as the user wrote them, so they are unique within a kind
but not safe as file or unit names. Every link names a resource that is in the same `Stack`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum


class Category(StrEnum):
    UNSUPPORTED = "unsupported"
    ASSUMPTION = "assumption"
    ACTION = "action"


@dataclass(frozen=True)
class Gap:
    """Something that wasn't carried over, was assumed, or is left for a person."""

    category: Category
    subject: str
    """The resource's name, then the key if there is one: `api`, `api.plan`."""
    detail: str


class ServiceType(StrEnum):
    WEB = "web"
    PRIVATE = "private"
    WORKER = "worker"
    CRON = "cron"
    STATIC = "static"


class ResourceKind(StrEnum):
    SERVICE = "service"
    DATABASE = "database"
    KEY_VALUE = "key-value store"


class Property(StrEnum):
    CONNECTION_STRING = "connectionString"
    HOST = "host"
    PORT = "port"
    HOST_PORT = "hostport"
    USER = "user"
    PASSWORD = "password"
    DATABASE = "database"


@dataclass(frozen=True)
class Plain:
    value: str


@dataclass(frozen=True)
class Secret:
    """A value that a person supplies. Equal references stand for one shared value."""

    owner: str
    """The service or environment group that defines it."""
    key: str
    generated: bool = False
    """Render made up the value, so any random one will do for a new installation."""


@dataclass(frozen=True)
class Link:
    """A property of another resource, such as a database's connection string."""

    kind: ResourceKind
    name: str
    property: Property


Value = Plain | Secret | Link


@dataclass(frozen=True)
class Disk:
    name: str
    mount_path: str
    size_gb: int | None = None


@dataclass(frozen=True)
class Service:
    name: str
    type: ServiceType
    runtime: str
    """Render's word, in lower case: node, python, ruby, go, rust, elixir, docker, image, static."""
    repo: str | None = None
    """None stands for the repository that holds the blueprint."""
    branch: str | None = None
    root_dir: str | None = None
    build_command: str | None = None
    pre_deploy_command: str | None = None
    start_command: str | None = None
    """For a container, the command that replaces the image's own."""
    schedule: str | None = None
    """A valid cron expression of five fields, in UTC. Every cron job has one."""
    health_check_path: str | None = None
    domains: tuple[str, ...] = ()
    restricted: bool = False
    """Render lets only some addresses reach it."""
    disk: Disk | None = None
    instances: int = 1
    shutdown_seconds: int | None = None
    image: str | None = None
    dockerfile_path: str | None = None
    docker_context: str | None = None
    publish_path: str | None = None
    variables: Mapping[str, Value] = field(default_factory=dict)
    """With those of its environment groups. Each name is a valid shell variable name."""


@dataclass(frozen=True)
class Database:
    name: str
    database_name: str | None = None
    user: str | None = None
    major_version: str | None = None


@dataclass(frozen=True)
class KeyValue:
    name: str
    maxmemory_policy: str | None = None


@dataclass(frozen=True)
class Stack:
    services: tuple[Service, ...] = ()
    databases: tuple[Database, ...] = ()
    key_values: tuple[KeyValue, ...] = ()
    gaps: tuple[Gap, ...] = ()


@dataclass(frozen=True)
class Generated:
    """The files for a stack, by path relative to the output folder, and what they leave out."""

    files: Mapping[str, str]
    gaps: tuple[Gap, ...] = ()
