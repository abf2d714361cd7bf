"""Addresses that worked on Render, where each service had a host name and ports to itself."""

import re
from collections.abc import Iterator
from dataclasses import replace

from driftgate_bot.importing.generate.layout import LOOPBACK, App, Layout
from driftgate_bot.importing.model import Category, Gap, Link, Plain, Property

_FIXED_PORT = re.compile(r"(?:--port[ =]|\s-p ?|\bPORT=|(?:0\.0\.0\.0|\[::\]|\s):)(\d{2,5})\b")
# A host name with no dots, as in `http://api/v1` or `api:8080`.
_SHORT_HOST = re.compile(r"(?<=//)[\w-]+(?![\w.:@-])|(?<![\w.-])[\w-]+(?=:\d+\b)")


def _addressed(layout: Layout, app: App) -> Iterator[tuple[str, str]]:
    """Yield each variable that names a host and not its new port, with that host's new name."""
    names = {each.service.name: each.name for each in layout.all_apps}
    names |= {each.source.name: each.name for each in layout.stores}
    variables = app.service.variables
    for key, value in variables.items():
        if isinstance(value, Plain):
            hosts = [value.value] if "HOST" in key.upper() else []
            hosts += _SHORT_HOST.findall(value.value)
            yield from ((key, names[host]) for host in hosts if host in names)
        elif (
            isinstance(value, Link)
            and value.property is Property.HOST
            and replace(value, property=Property.PORT) not in variables.values()
        ):
            yield key, layout.linked(value).name


def find(layout: Layout, app: App) -> Iterator[Gap]:
    service = app.service
    if app.listens and (fixed := _FIXED_PORT.search(service.start_command or "")):
        detail = f"It seems to listen on port {fixed[1]}. Use $PORT, or it won't become healthy."
        yield Gap(Category.ACTION, f"{service.name}.startCommand", detail)
    for key, name in _addressed(layout, app):
        if name in layout.ports:
            detail = (
                f"{name} is now at {LOOPBACK}:{layout.ports[name]}. Make the service use that "
                "host and port: the old port may reach another program."
            )
            yield Gap(Category.ACTION, f"{service.name}.{key}", detail)
