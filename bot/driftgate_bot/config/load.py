"""Finds and reads the configuration. Every error names the file, the key and what to do."""

import glob
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from driftgate_adapters.backends._shared.settings import Provisions, TargetSettings
from driftgate_adapters.store.location import Location, files_of
from driftgate_bot.config.database import database_at
from driftgate_bot.config.errors import ConfigError, config_refusal
from driftgate_bot.config.estate import build_estate
from driftgate_bot.config.globs import expand
from driftgate_bot.config.provisions import shared_provisions
from driftgate_bot.config.schema import ConfigFile, RunbookFile
from driftgate_bot.config.secrets import Secrets, load_secrets
from driftgate_bot.config.toml_file import parse
from driftgate_core.model.estate import Estate, Version

DEFAULT_NAME = "driftgate.toml"
_STATE_DIR = ".driftgate"


@dataclass(frozen=True)
class Config:
    path: Path
    file: ConfigFile
    estate: Estate
    database: Location
    # For caches, saved patches and the terminal's history.
    state_dir: Path
    # Its digester has no key yet.
    provisions: Provisions
    secrets: Secrets = field(repr=False)
    variables: Mapping[str, str] = field(repr=False)
    # The targets as the file has them, before each `*` is expanded.
    tables: dict[str, TargetSettings] = field(repr=False)


def locate(given: Path | None) -> Path:
    return (
        (given or Path(os.environ.get("DRIFTGATE_CONFIG") or DEFAULT_NAME)).expanduser().absolute()
    )


def load(given: Path | None, *, fetch: bool = False) -> Config:
    """Load the configuration. With `fetch`, fetch a repository before expanding a `*` in it."""
    path = locate(given)
    file = parse(path, ConfigFile)
    try:
        included = _included(file, path.parent)
        file = _with_runbooks_of(included, file)
        secrets, variables = load_secrets(path.parent / ".env")
        key = "DRIFTGATE_DATABASE" if secrets.driftgate_database else "database"
        database = database_at(key, secrets.driftgate_database or file.database, path.parent)
        state_dir = file.state_dir or (
            database.parent if isinstance(database, Path) else path.parent / _STATE_DIR
        )
        own_secrets = (*secrets.values, *(() if isinstance(database, Path) else database.passwords))
        own_files = [path, *included, path.parent / ".env", *files_of(database)]
        if folder := variables.get("DRIFTGATE_SECRETS_DIR"):
            own_files.append(Path(folder))
        provisions = shared_provisions(
            file, own_secrets, variables, path.parent, state_dir.resolve(), own_files
        )
        tables = file.targets
        file = file.model_copy(update={"targets": expand(tables, provisions, fetch)})
        estate = build_estate(file, _version(path, included))
    except ConfigError as error:
        raise config_refusal(path, str(error)) from None
    return Config(path, file, estate, database, state_dir, provisions, secrets, variables, tables)


def with_current_roots(config: Config) -> Config:
    """Fetch and expand each `*` again, without rereading the file.

    Return `config` itself if the roots are the same.
    """
    try:
        targets = expand(config.tables, config.provisions, fresh=True, may_be_empty=True)
        if targets == config.file.targets:
            return config
        file = config.file.model_copy(update={"targets": targets})
        estate = build_estate(file, replace(config.estate.version, loaded_at=time.time()))
    except ConfigError as error:
        raise config_refusal(config.path, str(error)) from None
    return replace(config, file=file, estate=estate)


def _version(path: Path, included: list[Path]) -> Version:
    """Return the configuration's version, by ctime, which restoring an old copy also changes."""
    try:
        return Version(max(each.stat().st_ctime for each in (path, *included)), time.time())
    except OSError as error:
        raise config_refusal(path, f"it can't be read: {error.strerror}.") from None


def _included(file: ConfigFile, base: Path) -> list[Path]:
    paths = {
        pattern: sorted(glob.glob(pattern, root_dir=base, recursive=True))  # noqa: PTH207
        for pattern in file.include
    }
    for pattern in (each for each, found in paths.items() if not found):
        raise ConfigError("include", f"no file matches “{pattern}”.")
    return list(dict.fromkeys(base / name for found in paths.values() for name in found))


def _with_runbooks_of(paths: list[Path], file: ConfigFile) -> ConfigFile:
    runbooks = dict(file.runbooks)
    for path in paths:
        for name, runbook in parse(path, RunbookFile).runbooks.items():
            if runbooks.setdefault(name, runbook) is not runbook:
                raise config_refusal(path, f"runbooks.{name}: it is defined twice. Rename one.")
    return file.model_copy(update={"runbooks": runbooks})
