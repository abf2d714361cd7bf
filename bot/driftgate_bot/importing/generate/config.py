"""`driftgate.toml`, and the example of the `.env` file that it needs."""

import ipaddress
import json
from collections.abc import Iterator, Mapping
from typing import Any

from driftgate_bot.importing.generate.layout import LOOPBACK, SERVER, App, Layout, Postgres
from driftgate_bot.importing.model import ServiceType
from driftgate_bot.local import local_actor
from driftgate_core.text import one_line

EXAMPLE_ENV = "driftgate.env.example"
BACKUP_CRON = "0 3 * * *"
_HEAD = """\
# “driftgate doctor” checks this file. “driftgate scan server” proposes setting up the host.

[roles]
# Add people as "slack:U01ABC" or "discord:1234", and groups as "slack-group:S01ABC"
# or "discord-role:1234".
approvers = [{account}]
# Who may run a plan that destroys something, such as a restore. An empty list is nobody.
break_glass = []

[environments.default]
# Where cards are posted, such as "slack:C01ABC" or "discord:1234".
channels = []
# While you are the only approver, set this to approve your own deploys.
self_approval = false
"""
_ANSIBLE = {"path": "ansible", "inventory": "hosts.yml"}
_CONTROL = "{{ base }}/bin/control"
_INSTANCE = "{{ inventory_hostname }}"
_PORT = "{{ ports[inventory_hostname] }}"


def _toml(value: object) -> str:
    """Write a string or a list of strings. JSON's form is TOML's, except that it allows DEL."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _table(name: str, keys: Mapping[str, Any]) -> str:
    lines = (f"{key} = {_toml(value)}\n" for key, value in keys.items() if value)
    return f"\n[targets.{name}]\n{''.join(lines)}"


def _passed_on(variables: list[str]) -> dict[str, str]:
    return {f"env_from.{name}": name for name in variables}


def is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _readiness(app: App) -> dict[str, object]:
    if app.service.type is ServiceType.CRON:
        return {"ready_command": [f"{{{{ base }}}}/bin/run-{app.name}", "check"]}
    keys: dict[str, object] = {"restart": [_CONTROL, "restart", _INSTANCE]}
    if app.health_path:
        keys["ready"] = f"http://{LOOPBACK}:{_PORT}{app.health_path}"
    elif app.listens:
        keys["ready_command"] = ["/bin/bash", "-c", f": < /dev/tcp/{LOOPBACK}/{_PORT}"]
    else:
        keys["ready_command"] = [_CONTROL, "status", _INSTANCE]
    return keys


def _service(layout: Layout, app: App, host: str, repository: str) -> Iterator[str]:
    script, references = f"{{{{ base }}}}/bin/run-{app.name}", layout.references(app)
    yield _table(
        app.name,
        {
            "kind": "service",
            **_ANSIBLE,
            "hosts": app.group,
            "root": f"{{{{ base }}}}/apps/{_INSTANCE}",
            "repository": app.service.repo or repository,
            "host_build": [script, "build"],
            "pre_deploy": app.service.pre_deploy_command and [script, "pre-deploy"],
            **_readiness(app),
            "env_file": references and ".secrets",
            "env_command": references and ["./print-secrets", *references],
            **_passed_on(references),
        },
    )
    if app.listens:
        balancer = {"hosts": SERVER, "socket": "{{ base }}/run/haproxy.sock", "backend": app.name}
        # As on Render, a connection that stays open, such as a WebSocket, doesn't stop a deploy.
        yield _table(f"{app.name}.balancer", {**balancer, "on_timeout": "continue"})
    for domain in app.domains:
        if not domain.startswith("*"):
            checks = {"expect": is_address(host) and host, "route": app.health_path}
            yield _table(f"{app.name}.domains.{_toml(domain)}", checks)


def _database(database: Postgres) -> str:
    keys = {
        "url_from": database.url_from,
        "backups": f"backups/{database.name}",
        "backup_cron": BACKUP_CRON,
        "verify_cron": BACKUP_CRON,
    }
    return _table(database.name, {"kind": "service"}) + _table(f"{database.name}.database", keys)


def configuration(layout: Layout, host: str, repository: str) -> str:
    passwords = _passed_on([database.password_from for database in layout.databases])
    server = {"kind": "ansible", **_ANSIBLE, "playbook": "site.yml", "every": "1h", **passwords}
    return "".join(
        [
            _HEAD.format(account=_toml(local_actor().account)),
            _table(SERVER, server),
            *(table for app in layout.apps for table in _service(layout, app, host, repository)),
            *map(_database, layout.databases),
        ]
    )


def example_env(layout: Layout) -> str:
    lines = [
        "# Copy this file to .env, and keep that out of git.",
        "# Uncomment each variable, and put its value between the single quotes.",
    ]
    for database in layout.databases:
        lines += [
            f"\n# A new password for {database.name}, such as `openssl rand -hex 24` prints.",
            f"# {database.password_from}=''",
            "# How driftgate reaches it for backups: on the host itself, or through an SSH tunnel.",
            f"{database.url_from}={database.url(layout.ports[database.name])}",
        ]
    for secret, name in layout.secrets.items():
        lines += [f"\n# {secret.key} of {one_line(secret.owner)}", f"# {name}=''"]
    return "\n".join(lines) + "\n"
