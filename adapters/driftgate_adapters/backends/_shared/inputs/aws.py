"""Finding the AWS account that credentials belong to, without asking AWS."""

import base64
import configparser
import json
import re
import shlex
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path

from driftgate_adapters.process import runner
from driftgate_adapters.process.paths import command_line
from driftgate_adapters.process.signals import Killed
from driftgate_core.errors import BackendError

Profile = Mapping[str, str]
# An access key that was made since 2019 has its account in its ID.
_KEY_WITH_ACCOUNT = re.compile(r"A[KS]IA([Q-Z2-7][A-Z2-7]{8})[A-Z0-9]{7,}")


def account_of_key(key_id: str) -> str | None:
    if not (found := _KEY_WITH_ACCOUNT.fullmatch(key_id.strip())):
        return None
    bits = int.from_bytes(base64.b32decode(f"{found[1]}AAAAAAA")[:6])
    return f"{(bits & 0x7FFF_FFFF_FF80) >> 7:012}"


def _account_of_role(arn: str) -> str | None:
    found = re.search(r":(\d{12}):", arn)
    return found[1] if found else None


def read_profiles(config: str, credentials: str) -> dict[str, Profile]:
    """Parse the profiles in the text of the config and credentials files."""
    profiles: dict[str, Profile] = {}
    for text in (config, credentials):
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        try:
            parser.read_string(text)
        except configparser.Error:
            continue
        for section in parser.sections():
            name = section.removeprefix("profile ").strip()
            profiles[name] = {**profiles.get(name, {}), **parser[section]}
    return profiles


async def _from_process(command: str, env: Mapping[str, str], folder: Path) -> str | None:
    try:
        argv = command_line(shlex.split(command), folder, env)
        result = await runner.run(argv, cwd=folder, env=env, timeout=timedelta(minutes=1))
        credentials = json.loads(result.stdout)
        return credentials.get("AccountId") or account_of_key(credentials["AccessKeyId"])
    except Killed:
        raise
    except (BackendError, ValueError, LookupError, AttributeError):
        return None


async def account_of_profile(profile: Profile, env: Mapping[str, str], folder: Path) -> str | None:
    if role := profile.get("role_arn"):
        return _account_of_role(role)
    if account := profile.get("sso_account_id"):
        return account
    if key_id := profile.get("aws_access_key_id"):
        return profile.get("aws_account_id") or account_of_key(key_id)
    if command := profile.get("credential_process"):
        return await _from_process(command, env, folder)
    return None


async def default_account(
    profiles: Mapping[str, Profile], env: Mapping[str, str], folder: Path
) -> dict[str, str | None]:
    """Return the account, region and endpoint of a tool that names no profile.

    The order of lookup is the SDKs'.
    """
    profile = profiles.get(
        env.get("AWS_PROFILE") or env.get("AWS_DEFAULT_PROFILE") or "default", {}
    )
    if key_id := env.get("AWS_ACCESS_KEY_ID"):
        account = account_of_key(key_id) or env.get("AWS_ACCOUNT_ID")
    elif role := env.get("AWS_ROLE_ARN"):
        account = _account_of_role(role)
    else:
        account = await account_of_profile(profile, env, folder)
    return {
        "account": account,
        "region": env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION") or profile.get("region"),
        "endpoint": env.get("AWS_ENDPOINT_URL") or profile.get("endpoint_url"),
    }
