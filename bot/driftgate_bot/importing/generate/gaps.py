"""What the generated files leave out, assume, or need a person to do."""

import shlex
from collections.abc import Iterator

from driftgate_bot.importing.generate import addresses
from driftgate_bot.importing.generate.config import EXAMPLE_ENV, is_address
from driftgate_bot.importing.generate.inventory import SETTINGS, STACK, link_value
from driftgate_bot.importing.generate.layout import (
    CONTAINER_RUNTIMES,
    LOOPBACK,
    MAX_INSTANCES,
    SERVER,
    App,
    Layout,
    Postgres,
    Redis,
    ascii_domain,
)
from driftgate_bot.importing.left_out import AUTO_DEPLOY
from driftgate_bot.importing.model import Category, Gap, Link, ResourceKind, ServiceType


def _action(subject: str, detail: str) -> Gap:
    return Gap(Category.ACTION, subject, detail)


def _assumption(subject: str, detail: str) -> Gap:
    return Gap(Category.ASSUMPTION, subject, detail)


def _unsupported(subject: str, detail: str) -> Gap:
    return Gap(Category.UNSUPPORTED, subject, detail)


def _host(host: str) -> Iterator[Gap]:
    yield _action(
        SERVER,
        f"Check {SETTINGS}: the SSH account (deploy, not root), base folder, search path and "
        f"ports. Then `driftgate scan {SERVER}` proposes setting up {host}.",
    )
    yield _assumption(
        f"{SERVER}.system_setup",
        "The host runs Debian or Ubuntu with systemd, and the account has sudo "
        "without a password. If not, set system_setup to false and cron_file to a file that the "
        "account can write. Then install the packages, start supervisord at boot, and block the "
        "instances' ports from outside yourself.",
    )
    yield _assumption(
        SERVER,
        "Everything runs on this one host under one account, so each service can read the "
        "others' secrets and data. RENDER_* variables and runtime defaults such as NODE_ENV "
        "aren't set.",
    )
    yield _action(
        f"{SERVER}.firewall",
        "Only the instances' $PORTs are closed to other machines. Any other port that a service "
        "or worker opens is public, so close it in your own firewall.",
    )
    yield _action(
        "roles",
        "Only you can approve, and nobody can break glass, which a restore needs. In "
        "driftgate.toml, fill in break_glass, and add a second approver or set self_approval. "
        "Keep .env, .driftgate/ and backups/ out of git.",
    )
    yield _unsupported("autoDeploy", AUTO_DEPLOY)


def _left_out(layout: Layout, app: App) -> Gap:
    service = app.service
    if service.runtime in CONTAINER_RUNTIMES:
        source = service.image or service.dockerfile_path or "its Dockerfile"
        subject, why = "runtime", f"It runs a container, from {source}"
    else:
        subject, why = "startCommand", "It has no start command"
    detail = (
        f"{why}, so it gets no target. Its commands, variables, disk, schedule and domains "
        "aren't carried over. Run it yourself"
    )
    if app.listens:
        detail += f" on {LOOPBACK}:{layout.ports[app.name]}, where the other services expect it"
    return _unsupported(f"{service.name}.{subject}", f"{detail}.")


def _command(action: str, app: App) -> str:
    return f"driftgate run {action} {app.name} ref={shlex.quote(app.service.branch or 'HEAD')}"


def _running(app: App) -> Iterator[Gap]:
    service, name = app.service, app.service.name
    when = "the host is set up" if app.listens else "it is suspended on Render and data is copied"
    yield _action(name, f"Once {when}: `{_command('deploy', app)}`.")
    if service.runtime == "python":
        yield _assumption(
            f"{name}.runtime",
            "Each release gets a virtual environment of the host's python3, whatever version "
            "Render used. Install Poetry or uv if the build needs it.",
        )
    elif service.type is not ServiceType.STATIC:
        yield _action(f"{name}.runtime", f"Install {service.runtime} on the host, in search_path.")
    else:
        yield _assumption(
            f"{name}.staticPublishPath",
            f"A small Python server serves {service.publish_path or 'public'}, with no CDN and "
            "no hidden files. Install what the build needs on the host, in search_path.",
        )
    if service.type is ServiceType.STATIC and service.start_command:
        yield _unsupported(f"{name}.startCommand", "A static site runs no command of its own.")
    if service.type is ServiceType.CRON:
        yield _assumption(
            f"{name}.schedule",
            "The host's time zone is UTC. A run is skipped while the previous one is still going. "
            "Output goes to syslog, and a failed run alerts nobody.",
        )
    if service.instances > len(app.instances):
        yield _unsupported(
            f"{name}.numInstances",
            f"It runs {len(app.instances)} of its {service.instances} instances. The limit is "
            f"{MAX_INSTANCES}, or one for a cron job or a service with a disk.",
        )
    if service.health_check_path and not app.health_path:
        yield _unsupported(f"{name}.healthCheckPath", "It has no port, so nothing requests this.")


def _listening(layout: Layout, app: App) -> Iterator[Gap]:
    service, name = app.service, app.service.name
    if service.disk:
        yield _assumption(
            f"{name}.disk",
            "With a disk it runs one instance, as on Render, so requests fail while it restarts.",
        )
    elif service.instances < len(app.instances):
        yield _assumption(
            f"{name}.numInstances", "It runs two instances, so that a deploy drops no request."
        )
    if service.type is not ServiceType.STATIC:
        replaced = ", which replaces the value it had" if "PORT" in service.variables else ""
        healthy = (
            f"{app.health_path} succeeds over plain HTTP, with {LOOPBACK} as the Host header"
            if app.health_path
            else "that port is open"
        )
        yield _assumption(
            f"{name}.PORT",
            f"It must listen on $PORT. Each instance gets its own{replaced}. It is healthy once "
            f"{healthy}.",
        )
    if service.restricted:
        yield _action(
            f"{name}.ipAllowList",
            f"Only some addresses could reach it, so it is only on {LOOPBACK}:"
            f"{layout.ports[app.name]}. Publish it through a proxy that has your allow list.",
        )
    elif app.public and not app.domains:
        port = layout.ports[app.name] if layout.has_public_port(app) else "80 (http_port)"
        yield _assumption(
            f"{name}.domains",
            f"It has no domain of its own, so it is public on the host's port {port}, without "
            f"TLS. Add domains in {STACK}, and set certificates in {SETTINGS}.",
        )


def _domains(app: App, host: str) -> Iterator[Gap]:
    subject = f"{app.service.name}.domains"
    for domain in app.service.domains:
        if (name := ascii_domain(domain)) not in app.domains:
            why = "the service isn't public" if name else "it isn't a valid domain"
            yield _unsupported(subject, f"{domain} isn't routed, because {why}.")
        elif domain.startswith("*"):
            yield _unsupported(subject, f"{domain} is routed, but gets no health checks.")
    if app.domains:
        expect = "" if is_address(host) else " Set each domain's expect in driftgate.toml."
        yield _action(
            subject,
            f"Get and renew TLS certificates for {', '.join(app.domains)}, and set certificates "
            f"in {SETTINGS}. Nothing redirects to or from www.{expect}",
        )
        checked = any(not domain.startswith("*") for domain in app.domains)
        check = f" `{_command('cutover', app)} start=dns` checks it, and copies no data."
        yield _action(
            subject,
            f"Last, once all data is copied, point DNS at {host}.{check if checked else ''}",
        )


def _disk(layout: Layout, app: App) -> Iterator[Gap]:
    if not (disk := app.service.disk):
        return
    subject = f"{app.service.name}.disk"
    folder = f"data/{app.name} in the base folder" if app.disk_in_release else disk.mount_path
    size = f" It had {disk.size_gb} GB." if disk.size_gb else ""
    yield _action(
        subject,
        f"Copy the files of {disk.name} to {folder}, and let the account write there. It is a "
        f"plain folder, with no size limit and no snapshots.{size}",
    )
    sharing = [
        other.service.name
        for other in layout.apps
        if other is not app
        and other.service.disk
        and other.service.disk.mount_path == disk.mount_path
    ]
    if sharing and not app.disk_in_release:
        yield _action(
            subject,
            f"{', '.join(sharing)} would share {disk.mount_path} with it. Give each its own path "
            f"in {STACK} and in its code.",
        )


def _links(layout: Layout, app: App) -> Iterator[Gap]:
    for key, link in app.service.variables.items():
        if not isinstance(link, Link) or link.kind is ResourceKind.DATABASE:
            continue
        if link_value(layout, link) is None:
            detail = f"It isn't set, because {link.name} has no {link.property} here."
            yield _unsupported(f"{app.service.name}.{key}", detail)


def _database(layout: Layout, database: Postgres) -> Iterator[Gap]:
    source, port = database.source, layout.ports[database.name]
    yield _action(
        source.name,
        f"Set {database.password_from} in .env to a new password. PostgreSQL listens only on "
        f"{LOOPBACK}:{port}, so run driftgate on the host or keep an SSH tunnel open, and check "
        f"{database.url_from}. driftgate's machine needs psql, pg_dump and pg_restore on PATH.",
    )
    yield _action(
        source.name,
        "It starts empty. Put Render's external URL in .env, and name that variable in source_from "
        f"of [targets.{database.name}.database]. Before you change DNS, stop all writes and say "
        f"`driftgate run migrate-database {database.name}`.",
    )
    was = f", and Render ran {source.major_version}" if source.major_version else ""
    yield _assumption(
        f"{source.name}.postgresMajorVersion",
        f"It runs the host's version of PostgreSQL{was}. An older one may refuse the data.",
    )
    yield _assumption(
        source.name,
        f"The database is {database.database}, owned by {database.user}. `driftgate serve` backs "
        f"it up to backups/{database.name} at 03:00 UTC, and proves the backup. There is no "
        "point-in-time recovery.",
    )


def _store(layout: Layout, store: Redis) -> Gap:
    return _assumption(
        store.source.name,
        f"It is an empty Redis on {LOOPBACK}:{layout.ports[store.name]}, with no password, "
        f"256 MB and the policy {store.policy}. It is saved to disk, but not backed up. Copy "
        "any keys that you need.",
    )


def _renamed(layout: Layout) -> Iterator[Gap]:
    names = [(app.service.name, app.name) for app in layout.apps]
    names += [(each.source.name, each.name) for each in layout.databases]
    names += [(each.source.name, each.name) for each in layout.stores]
    for old, new in names:
        if old != new:
            yield _assumption(f"{old}.name", f"Here it is named {new}.")


def find(layout: Layout, host: str) -> Iterator[Gap]:
    yield from _host(host)
    yield from _renamed(layout)
    for secret in layout.secrets:
        new = " Render generated it, so a random one does if no data needs the old one."
        yield _action(
            f"{secret.owner}.{secret.key}",
            f"Set its value in .env, under the name that {EXAMPLE_ENV} gives."
            f"{new if secret.generated else ''}",
        )
    for app in layout.all_apps:
        if not app.runs:
            yield _left_out(layout, app)
            continue
        yield from _running(app)
        if app.listens:
            yield from _listening(layout, app)
        yield from _domains(app, host)
        yield from _disk(layout, app)
        yield from _links(layout, app)
        yield from addresses.find(layout, app)
    for database in layout.databases:
        yield from _database(layout, database)
    yield from (_store(layout, store) for store in layout.stores)
