"""Reads one service of a blueprint."""

import posixpath
import re

from driftgate_bot.importing.document import Invalid
from driftgate_bot.importing.fields import Fields
from driftgate_bot.importing.model import Category, Disk, Gap, Secret, Service, ServiceType, Value
from driftgate_bot.importing.resources import schedule, service_type
from driftgate_bot.importing.secrecy import Secrecy, without_credentials

_DOMAIN = re.compile(r"(\*\.)?[\w-]+(\.[\w-]+)*")
_RENDER_ONLY = re.compile(r"(?<=\$)RENDER\w*|(?<=\$\{)RENDER\w*|/opt/render\b|/etc/secrets\b")


def public_repository(address: str, subject: str, gaps: list[Gap]) -> str:
    public = without_credentials(address)
    if public != address:
        detail = "The address was kept without its credentials. Give git a key or a token for it."
        gaps.append(Gap(Category.ACTION, subject, detail))
    return public


class ServiceReader:
    def __init__(
        self, fields: Fields, variables: dict[str, Value], secrecy: Secrecy, gaps: list[Gap]
    ) -> None:
        self._fields, self._variables, self._secrecy, self._gaps = fields, variables, secrecy, gaps

    def read(self) -> Service:
        fields, runtime = self._fields, self._runtime()
        kind = ServiceType.STATIC if runtime == "static" else service_type(fields)
        assert kind is not None
        is_container = runtime in ("docker", "image")
        start = "dockerCommand" if is_container and fields.peek("dockerCommand") else "startCommand"
        image = fields.child("image") if runtime == "image" else None
        root = self._folder("rootDir")
        publish = self._folder("staticPublishPath", root) if kind is ServiceType.STATIC else None
        return Service(
            name=fields.subject,
            type=kind,
            runtime=runtime,
            repo=self._repository(),
            branch=self._text(fields, "branch"),
            root_dir=None if root == "." else root,
            build_command=self._command("buildCommand", "BUILD_COMMAND"),
            pre_deploy_command=self._command("preDeployCommand", "PRE_DEPLOY_COMMAND"),
            start_command=self._command(start, "START_COMMAND"),
            schedule=schedule(fields) if kind is ServiceType.CRON else None,
            health_check_path=self._health_check_path(),
            domains=self._domains(),
            restricted=self._is_restricted(),
            disk=self._disk(),
            instances=self._instances(),
            shutdown_seconds=fields.number("maxShutdownDelaySeconds"),
            image=self._text(image, "url") if image else None,
            dockerfile_path=self._text(fields, "dockerfilePath") if is_container else None,
            docker_context=self._text(fields, "dockerContext") if is_container else None,
            publish_path=publish,
            variables=self._variables,
        )

    def _gap(self, category: Category, key: str, detail: str) -> None:
        self._gaps.append(Gap(category, self._fields.path(key), detail))

    def _text(self, fields: Fields, key: str) -> str | None:
        value = fields.text(key)
        if value and self._secrecy.is_in(value):
            detail = "It seems to hold a secret, so it was left out. Set it by hand."
            self._gaps.append(Gap(Category.ACTION, fields.path(key), detail))
            return None
        if value and not value.isprintable():
            raise Invalid(f"{fields.path(key)} must be one line of text.")
        return value

    def _runtime(self) -> str:
        fields = self._fields
        # `env` is the older name.
        if runtime := self._text(fields, "runtime") or self._text(fields, "env"):
            return runtime.lower()
        if service_type(fields) is ServiceType.STATIC:
            return "static"
        runtime = "image" if fields.peek("image") else "unknown"
        self._gap(Category.ASSUMPTION, "runtime", f"It names no runtime, so that is “{runtime}”.")
        return runtime

    def _repository(self) -> str | None:
        if not (address := self._fields.text("repo")):
            return None
        if address.startswith("-") or not address.isprintable():
            raise Invalid(f"{self._fields.path('repo')} isn't a git repository's address.")
        return public_repository(address, self._fields.path("repo"), self._gaps)

    def _folder(self, key: str, start: str | None = None) -> str | None:
        if not (written := self._text(self._fields, key)):
            return None
        folder = posixpath.normpath(written.lstrip("/"))
        if posixpath.normpath(f"{start or '.'}/{folder}").split("/")[0] == "..":
            raise Invalid(f"{self._fields.path(key)} must be a folder inside the repository.")
        return folder

    def _command(self, key: str, variable: str) -> str | None:
        if not (command := self._fields.text(key)):
            return None
        if self._secrecy.is_in(command):
            # Replacing only the secret would need the shell's quoting to be understood.
            while variable in self._variables:
                variable = f"RENDER_{variable}"
            self._variables[variable] = Secret(self._fields.subject, variable)
            detail = (
                f"It seems to hold a secret. Supply the whole command as the secret {variable}."
            )
            self._gap(Category.ACTION, key, detail)
            return f'eval "${variable}"'
        if used := sorted({*_RENDER_ONLY.findall(command)} - self._variables.keys()):
            detail = f"It uses {', '.join(used)}, which Render provides. Check it for the host."
            self._gap(Category.ACTION, key, detail)
        return command

    def _health_check_path(self) -> str | None:
        path = self._text(self._fields, "healthCheckPath")
        return f"/{path.removeprefix('/')}" if path else None

    def _domains(self) -> tuple[str, ...]:
        single = self._fields.text("domain")
        domains = [*self._fields.texts("domains"), *([single] if single else [])]
        if not all(_DOMAIN.fullmatch(domain) for domain in domains):
            raise Invalid(f"{self._fields.path('domains')} must be names like www.example.com.")
        return tuple(dict.fromkeys(domain.lower() for domain in domains))

    def _is_restricted(self) -> bool:
        # The list stays unread, since it isn't carried over. An empty one lets nobody in.
        rules = self._fields.peek("ipAllowList")
        if not isinstance(rules, list):
            return rules is not None
        return not any(isinstance(rule, dict) and "0.0.0.0/0" in rule.values() for rule in rules)

    def _disk(self) -> Disk | None:
        if not (disk := self._fields.child("disk")):
            return None
        path = disk.required("mountPath")
        if not path.startswith("/") or not path.isprintable():
            raise Invalid(f"{disk.path('mountPath')} must be an absolute path.")
        return Disk(disk.text("name") or "disk", posixpath.normpath(path), disk.number("sizeGB"))

    def _instances(self) -> int:
        fixed = self._fields.number("numInstances")
        if scaling := self._fields.child("scaling"):
            least = scaling.number("minInstances") or fixed or 1
            detail = f"Autoscaling isn't carried over. The number of instances is fixed at {least}."
            self._gap(Category.UNSUPPORTED, "scaling", detail)
            return least
        if fixed == 0:
            self._gap(Category.ASSUMPTION, "numInstances", "It has no instances, and gets one.")
        return fixed or 1
