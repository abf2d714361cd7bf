"""Finds a blueprint's resources, wherever it groups them, and gives each a name of its own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from driftgate_adapters.settings import check_cron
from driftgate_bot.importing.document import Invalid
from driftgate_bot.importing.fields import Fields
from driftgate_bot.importing.model import Category, Gap, ResourceKind, ServiceType

MOST_RESOURCES = 500
KEY_VALUE_TYPES = ("keyvalue", "redis")
_SERVICE_TYPES = {
    "web": ServiceType.WEB,
    "pserv": ServiceType.PRIVATE,
    "worker": ServiceType.WORKER,
    "cron": ServiceType.CRON,
    "static": ServiceType.STATIC,
}
_SCHEDULES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
# Debian's cron has no `L`, `W`, `#` or `5/10`, and ignores a whole file for one bad line.
_CRON_ITEM = re.compile(r"(\*|VALUE-VALUE)(/\d+)?|VALUE".replace("VALUE", r"(\d+|[a-z]{3})"), re.I)


@dataclass(frozen=True, eq=False)
class Resource:
    name: str
    environment: str
    fields: Fields


def service_type(fields: Fields) -> ServiceType | None:
    return _SERVICE_TYPES.get(fields.required("type").lower())


def schedule(fields: Fields) -> str | None:
    """Return a cron job's schedule, or None if it has none that the host's cron can read."""
    written = fields.text("schedule") or ""
    words = _SCHEDULES.get(written.lower(), written).split()
    if not all(_CRON_ITEM.fullmatch(item) for word in words for item in word.split(",")):
        return None
    try:
        return check_cron(" ".join(words)) if len(words) == 5 else None
    except ValueError:
        return None


class Resources:
    def __init__(self, root: Fields, gaps: list[Gap]) -> None:
        self._gaps = gaps
        # By kind, then by the name that the blueprint uses. Environment groups have no kind.
        self._found: dict[ResourceKind | None, dict[str, list[Resource]]] = {
            kind: {} for kind in (*ResourceKind, None)
        }
        self._size = 0
        places = list(self._places(root))
        for place, environment in places:
            for fields in place.children("services"):
                self._add_service(fields, environment)
            for fields in place.children("databases"):
                self._add(ResourceKind.DATABASE, fields, environment)
        for place, environment in places:
            for fields in place.children("envVarGroups"):
                self._add(None, fields, environment)

    def of(self, kind: ResourceKind | None) -> list[Resource]:
        return [resource for alike in self._found[kind].values() for resource in alike]

    def find(self, kind: ResourceKind | None, name: str, asker: Resource) -> Resource | None:
        """Return what a name means to the asker, for whom its own environment comes first."""
        alike = self._found[kind].get(name, [])
        for environment in (asker.environment, ""):
            for resource in alike:
                if resource.environment == environment:
                    return resource
        return alike[0] if len(alike) == 1 else None

    def _places(self, root: Fields) -> Iterator[tuple[Fields, str]]:
        yield root, ""
        if ungrouped := root.child("ungrouped"):
            yield ungrouped, ""
        for project in root.children("projects"):
            project.subject = project.required("name")
            yield project, ""
            for environment in project.children("environments"):
                environment.subject = project.path(environment.required("name"))
                detail = "Render's environments aren't kept apart: all go on the one host."
                self._gaps.append(Gap(Category.ASSUMPTION, environment.subject, detail))
                yield environment, environment.subject

    def _add_service(self, fields: Fields, environment: str) -> None:
        fields.subject = fields.required("name")
        if fields.required("type").lower() in KEY_VALUE_TYPES:
            self._add(ResourceKind.KEY_VALUE, fields, environment)
        elif service_type(fields) is None:
            self._leave_out(fields, "type", f"its type, {fields.text('type')}, isn't supported")
        elif service_type(fields) is ServiceType.CRON and schedule(fields) is None:
            why = "cron needs a schedule of five fields, with no L, W or #, and 5-59/10 for 5/10"
            self._leave_out(fields, "schedule", why)
        else:
            self._add(ResourceKind.SERVICE, fields, environment)

    def _leave_out(self, fields: Fields, key: str, why: str) -> None:
        detail = f"The whole service was left out, because {why}."
        self._gaps.append(Gap(Category.UNSUPPORTED, fields.path(key), detail))
        fields.skip_rest()

    def _add(self, kind: ResourceKind | None, fields: Fields, environment: str) -> None:
        self._size += 1
        if self._size > MOST_RESOURCES:
            raise Invalid(f"it has more than {MOST_RESOURCES} resources. Import it in parts.")
        name = fields.required("name")
        alike = self._found[kind].setdefault(name, [])
        if any(other.environment == environment for other in alike):
            raise Invalid(f"it has more than one {kind or 'group'} named {name}. Rename one.")
        wanted = f"{name}-{environment.rpartition('.')[2]}" if alike and environment else name
        fields.subject = self._free_name(kind, wanted)
        if kind and fields.subject != name:
            detail = f"Its name, {name}, is used in another environment too, so it was renamed."
            self._gaps.append(Gap(Category.ASSUMPTION, fields.subject, detail))
        alike.append(Resource(fields.subject, environment, fields))

    def _free_name(self, kind: ResourceKind | None, wanted: str) -> str:
        taken = {resource.name for resource in self.of(kind)}
        if kind is None:
            # A secret is known by its owner's name, so a group can't share one with a service.
            services = {resource.name for resource in self.of(ResourceKind.SERVICE)}
            wanted = f"{wanted}-group" if wanted in services else wanted
            taken |= services
        names = (f"{wanted}-{number}" if number > 1 else wanted for number in count(1))
        return next(name for name in names if name not in taken)
