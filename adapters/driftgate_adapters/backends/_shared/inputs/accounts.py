"""Which account, project, subscription or cluster a tool's credentials lead to.

Nothing here depends on the credentials themselves, so renewing them changes no digest.
"""

import asyncio
import json
import os
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from driftgate_adapters.backends._shared.inputs import aws

AWS = "the AWS account or region"
_GOOGLE_PROJECTS = (
    *("GOOGLE_PROJECT", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT", "CLOUDSDK_CORE_PROJECT"),
    "GCP_PROJECT",
)
_GOOGLE_KEYS = (
    *("GOOGLE_CREDENTIALS", "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_KEYFILE_JSON"),
    *("CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE", "GCP_SERVICE_ACCOUNT_FILE"),
)
_AZURE = ("ARM_SUBSCRIPTION_ID", "ARM_TENANT_ID", "AZURE_SUBSCRIPTION_ID", "AZURE_TENANT_ID")
_KUBECONFIGS = ("KUBECONFIG", "KUBE_CONFIG_PATH", "KUBE_CONFIG_PATHS", "K8S_AUTH_KUBECONFIG")
_KUBE_CONTEXTS = ("KUBE_CTX", "HELM_KUBECONTEXT", "K8S_AUTH_CONTEXT")
_KUBE_SERVERS = ("KUBE_HOST", "HELM_KUBEAPISERVER", "K8S_AUTH_HOST")
_AWS_FILES = ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE")
_PREFIXES = {
    "aws": ("AWS_",),
    "google": ("GOOGLE_", "GCLOUD_", "CLOUDSDK_", "GCP_"),
    "azure": ("ARM_", "AZURE_"),
    "kubernetes": ("KUBECONFIG", "KUBE_", "HELM_KUBE", "K8S_AUTH_"),
}
_KUBECONFIG = re.compile(r'^(kind: Config| *"kind": "Config",?)\s*$', re.M)
_LARGEST = 2**22
_PARSE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


def clouds_of(variables: Iterable[str]) -> set[str]:
    """Return the clouds that these variables are for."""
    return {
        cloud for name in variables for cloud, start in _PREFIXES.items() if name.startswith(start)
    }


class Accounts:
    def __init__(self, env: Mapping[str, str], folder: Path, words: Collection[str] = ()) -> None:
        """`words` come from a command or a provider, and may name a profile, context or file."""
        self._env, self._folder, self._words = env, folder, sorted(words)

    def _path(self, name: str) -> Path:
        home = self._env.get("HOME") or os.path.expanduser("~")  # noqa: PTH111 - it never raises
        return self._folder / (home + name[1:] if name.startswith("~/") else name)

    def _text(self, name: str) -> str:
        path = self._path(name)
        with suppress(OSError, ValueError):
            if path.is_file() and path.stat().st_size <= _LARGEST:
                return path.read_text(encoding="utf-8-sig", errors="replace")
        return ""

    def _env_values(self, names: Iterable[str]) -> list[str]:
        return [value for name in names if (value := self._env.get(name))]

    def _kubeconfigs(self) -> list[list[str]]:
        """Return the kubeconfigs in use. Each is a list of files that are merged."""
        listed = [value.split(os.pathsep) for value in self._env_values(_KUBECONFIGS)]
        named = [[word] for word in self._words if _KUBECONFIG.search(self._text(word))]
        return [*(listed or [["~/.kube/config"]]), *named]

    def credential_files(self) -> list[Path]:
        given = self._env_values((*_AWS_FILES, *_GOOGLE_KEYS))
        given += (file for files in self._kubeconfigs() for file in files)
        return [self._path(each) for each in given if each and not each.startswith("{")]

    async def _aws(self) -> dict[str, Any]:
        env, folder = self._env, self._folder
        profiles = aws.read_profiles(
            self._text(env.get("AWS_CONFIG_FILE") or "~/.aws/config"),
            self._text(env.get("AWS_SHARED_CREDENTIALS_FILE") or "~/.aws/credentials"),
        )
        found: dict[str, Any] = await aws.default_account(profiles, env, folder)
        for word in self._words:
            if profile := profiles.get(word):
                account = await aws.account_of_profile(profile, env, folder)
                found[f"profile {word}"] = (account, profile.get("region"))
        found["keys"] = sorted({it for word in self._words if (it := aws.account_of_key(word))})
        return found

    def _google(self) -> dict[str, Any]:
        home = self._env.get("CLOUDSDK_CONFIG") or "~/.config/gcloud"
        active = self._env.get("CLOUDSDK_ACTIVE_CONFIG_NAME") or self._text(f"{home}/active_config")
        settings = self._text(f"{home}/configurations/config_{active.strip() or 'default'}")
        keys = self._env_values(_GOOGLE_KEYS) or [f"{home}/application_default_credentials.json"]
        texts = [
            key if key.lstrip().startswith("{") else self._text(key)
            for key in (*keys, *self._words)
        ]
        return {
            "variables": self._env_values(_GOOGLE_PROJECTS),
            "gcloud": re.findall(r"^project\s*=\s*(\S+)", settings, re.M),
            "keys": re.findall(r'"project_id"\s*:\s*"([^"]*)"', "\n".join(texts)),
        }

    def _azure(self) -> dict[str, Any]:
        found: dict[str, Any] = {"variables": self._env_values(_AZURE)}
        profile = self._text(f"{self._env.get('AZURE_CONFIG_DIR') or '~/.azure'}/azureProfile.json")
        with suppress(*_PARSE_ERRORS):
            subscriptions = json.loads(profile)["subscriptions"]
            found["az"] = [each["id"] for each in subscriptions if each.get("isDefault")]
        return found

    def _clusters_in(self, files: Iterable[str]) -> list[Any]:
        import yaml

        contexts: dict[str, Any] = {}
        clusters: dict[str, Any] = {}
        current = None
        for text in filter(None, map(self._text, files)):
            with suppress(yaml.YAMLError, *_PARSE_ERRORS):
                config = yaml.load(text, yaml.BaseLoader)
                current = current or config.get("current-context")
                # The first file that has a name wins.
                contexts = {
                    entry["name"]: {**entry["context"]} for entry in config.get("contexts") or ()
                } | contexts
                clusters = {
                    entry["name"]: {**entry["cluster"]} for entry in config.get("clusters") or ()
                } | clusters
        found = []
        for name in (str(current), *self._env_values(_KUBE_CONTEXTS), *self._words):
            if context := contexts.get(name):
                cluster = clusters.get(str(context.get("cluster")), {})
                # Tunnels give many clusters one address, but each has its own authority.
                authority = cluster.get("certificate-authority-data")
                found.append((cluster.get("server"), authority, context.get("namespace")))
        return found

    def _kubernetes(self) -> dict[str, Any]:
        clusters = [
            cluster for files in self._kubeconfigs() for cluster in self._clusters_in(files)
        ]
        return {"variables": self._env_values(_KUBE_SERVERS), "kubeconfig": clusters}

    async def of(self, clouds: Collection[str]) -> dict[str, dict[str, Any]]:
        """Return the known facts about each cloud's account, by the label that people are shown."""
        found = {AWS: await self._aws()} if "aws" in clouds else {}
        for cloud, label, read in (
            ("google", "the Google Cloud project", self._google),
            ("azure", "the Azure subscription", self._azure),
            ("kubernetes", "the Kubernetes cluster", self._kubernetes),
        ):
            if cloud in clouds:
                found[label] = await asyncio.to_thread(read)
        known = {
            label: {key: value for key, value in facts.items() if value}
            for label, facts in found.items()
        }
        return {label: facts for label, facts in known.items() if facts}
