"""The Ansible inventory and variables. Text from the import is data here, and never a template."""

import re
from collections.abc import Mapping

import yaml

from driftgate_bot.importing.generate.layout import LOOPBACK, SERVER, App, Layout, Postgres, Redis
from driftgate_bot.importing.model import Link, Plain, Property, Secret, ServiceType

HOSTS = "ansible/hosts.yml"
SETTINGS = "ansible/group_vars/all/settings.yml"
STACK = "ansible/group_vars/all/stack.yml"
# Render's default.
_SHUTDOWN_SECONDS = 30
_JINJA = re.compile(r"\{[{%#]|^#jinja2:")

_SETTINGS = """\
# How Ansible reaches the host. Everything runs as this account, which mustn't be root.
{host}ansible_user: deploy

# Holds the releases, data, logs and scripts.
base: /srv/apps
# Where supervisord, HAProxy, PostgreSQL, Redis and the services' runtimes are looked for.
search_path: /usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin

# Whether to use sudo to install the packages, a firewall rule and a boot unit.
system_setup: true
{packages}cron_file: /etc/cron.d/driftgate-apps

public_address: 0.0.0.0
http_port: 80
https_port: 443
# A folder on the host with a PEM file (key and chain) for each domain. Setting it turns on HTTPS.
certificates: ""

# NAME is the port that other services connect to. NAME.N is an instance's $PORT.
{ports}"""


class _Template(str):
    """Text that Ansible should fill in."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    if _JINJA.search(text):
        return dumper.represent_scalar("!unsafe", text, style='"')
    return dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, None if text.isprintable() else '"'
    )


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(_Template, lambda dumper, text: dumper.represent_str(str(text)))


def _yaml(**values: object) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20)


def hosts(layout: Layout) -> str:
    groups = {app.group: {"hosts": dict.fromkeys(app.instances)} for app in layout.apps}
    heading = "# These are all one machine. Each instance is a host, so that they deploy in turn.\n"
    return heading + _yaml(all={"hosts": {SERVER: {}}, "children": groups})


def settings(layout: Layout, host: str) -> str:
    needed = {
        "supervisor": True,
        "nftables": True,
        "cron": True,
        "haproxy": any(app.listens for app in layout.apps),
        "postgresql": layout.databases,
        "redis-server": layout.stores,
        "python3-venv": any(app.service.runtime == "python" for app in layout.apps),
    }
    return _SETTINGS.format(
        host=_yaml(ansible_host=host),
        packages=_yaml(packages=[name for name, wanted in needed.items() if wanted]),
        ports=_yaml(ports=layout.ports),
    )


def link_value(layout: Layout, link: Link) -> str | None:
    """Return a link's value. There is none if it holds a password, or if nothing here has it."""
    other = layout.linked(link)
    values: dict[Property, str] = {Property.HOST: LOOPBACK}
    if other.name in layout.ports:
        port = f'{{{{ ports["{other.name}"] }}}}'
        values[Property.PORT] = _Template(port)
        values[Property.HOST_PORT] = _Template(f"{LOOPBACK}:{port}")
        if isinstance(other, Redis):
            values[Property.CONNECTION_STRING] = _Template(f"redis://{LOOPBACK}:{port}")
    if isinstance(other, Postgres):
        values |= {Property.USER: other.user, Property.DATABASE: other.database}
    return values.get(link.property)


def _environment(layout: Layout, app: App) -> Mapping[str, object]:
    variables, references, database_urls = {}, {}, {}
    for key, value in app.service.variables.items():
        if isinstance(value, Plain):
            variables[key] = value.value
        elif isinstance(value, Secret):
            references[key] = layout.secrets[value]
        elif (text := link_value(layout, value)) is not None:
            variables[key] = text
        elif isinstance(database := layout.linked(value), Postgres):
            if value.property is Property.PASSWORD:
                references[key] = database.password_from
            else:
                database_urls[key] = database.name
    return {"variables": variables, "references": references, "database_urls": database_urls}


def _service(layout: Layout, app: App) -> Mapping[str, object]:
    service = app.service
    is_static = service.type is ServiceType.STATIC
    is_tcp = service.type is ServiceType.PRIVATE and not app.health_path
    optional = {
        "root_dir": service.root_dir,
        "build": service.build_command,
        "pre_deploy": service.pre_deploy_command,
        "start": None if is_static else service.start_command,
        "publish": (service.publish_path or "public") if is_static else None,
        "schedule": service.schedule and " ".join(service.schedule.split()),
        "protocol": ("tcp" if is_tcp else "http") if app.listens else None,
        "health_path": app.health_path,
        "domains": app.domains,
        "default_site": app is layout.default_app,
        "public_port": layout.has_public_port(app),
        "disk": service.disk and not app.disk_in_release and service.disk.mount_path,
        "disk_in_release": app.disk_in_release,
    }
    return {
        "name": app.name,
        "group": app.group,
        "runtime": service.runtime,
        "shutdown_seconds": service.shutdown_seconds or _SHUTDOWN_SECONDS,
        **{key: value for key, value in optional.items() if value},
        **_environment(layout, app),
    }


def stack(layout: Layout) -> str:
    heading = (
        "# What runs on the host. `references` names variables of driftgate's .env file.\n"
        "# After changing a service, apply the playbook, and then restart or deploy the service.\n"
    )
    return heading + _yaml(
        services=[_service(layout, app) for app in layout.apps],
        databases=[
            {
                "name": each.name,
                "database": each.database,
                "user": each.user,
                "reference": each.password_from,
            }
            for each in layout.databases
        ],
        key_values=[
            {"name": each.name, "maxmemory": "256mb", "policy": each.policy}
            for each in layout.stores
        ],
    )
