"""Finding and reading the configuration. Every mistake names the file, the key and the mend."""

import glob
import os
import re
import time
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.settings import Table
from driftgate_adapters.store.location import Location, Server, files_of
from driftgate_bot.config.estate import build_estate
from driftgate_bot.config.globs import expand
from driftgate_bot.config.names import Mistake
from driftgate_bot.config.provisions import shared
from driftgate_bot.config.schema import ConfigFile, RunbookFile
from driftgate_bot.config.secrets import ENCODING, Secrets, read_env_file, read_secrets
from driftgate_core.errors import Code, Refusal
from driftgate_core.model.estate import Estate, Version
from driftgate_core.text import printable, suggestion

_File = TypeVar("_File", bound=Table)
DEFAULT_NAME = "driftgate.toml"
_STATE_DIR = ".driftgate"
_PROBLEMS = {
    "missing": "it is missing. Add it.",
    "list_type": 'write a list, in square brackets: ["…"].',
    "tuple_type": 'write a list, in square brackets: ["…"].',
    "model_type": "write it as a [table].",
    "dict_type": "write it as a [table].",
    "string_type": "write it as text, in quotes.",
    "path_type": "write a path, in quotes.",
    "int_type": "write a whole number, without quotes.",
    "bool_type": "write true or false, without quotes.",
}


@dataclass(frozen=True)
class Config:
    path: Path
    file: ConfigFile
    estate: Estate
    database: Location
    # For caches, saved patches and the terminal's history.
    state_dir: Path
    # With no key for digests yet.
    provisions: Provisions
    secrets: Secrets = field(repr=False)
    variables: Mapping[str, str] = field(repr=False)


def locate(given: Path | None) -> Path:
    return (
        (given or Path(os.environ.get("DRIFTGATE_CONFIG") or DEFAULT_NAME)).expanduser().absolute()
    )


def load(given: Path | None, *, fetch: bool = False) -> Config:
    """With `fetch`, a `*` in a repository goes by that as it is now."""
    path = locate(given)
    file = _parse(path, ConfigFile)
    try:
        included = _included(file, path.parent)
        file = _with_runbooks_of(included, file)
        secrets, variables = _secrets(path.parent / ".env")
        key = "DRIFTGATE_DATABASE" if secrets.driftgate_database else "database"
        database = _database(key, secrets.driftgate_database or file.database, path.parent)
        state_dir = file.state_dir or (
            database.parent if isinstance(database, Path) else path.parent / _STATE_DIR
        )
        own = (*secrets.values, *(() if isinstance(database, Path) else database.passwords))
        own_files = [path, *included, path.parent / ".env", *files_of(database)]
        if folder := variables.get("DRIFTGATE_SECRETS_DIR"):
            own_files.append(Path(folder))
        provisions = shared(file, own, variables, path.parent, state_dir.resolve(), own_files)
        file = file.model_copy(update={"targets": expand(file.targets, provisions, fetch)})
        estate = build_estate(file, _version(path, included))
    except Mistake as mistake:
        raise mistaken(path, str(mistake)) from None
    return Config(path, file, estate, database, state_dir, provisions, secrets, variables)


def _version(path: Path, included: list[Path]) -> Version:
    """By ctime, which also moves on when an older copy is put back."""
    try:
        return Version(max(each.stat().st_ctime for each in (path, *included)), time.time())
    except OSError as error:
        raise mistaken(path, f"it can't be read: {error.strerror}.") from None


def _parse(path: Path, form: type[_File]) -> _File:
    try:
        return form.model_validate(_read(path), context={"base": path.parent})
    except ValidationError as invalid:
        errors = invalid.errors()
        # A list whose only item is wrong is also reported as too short.
        parents = {error["loc"][:depth] for error in errors for depth in range(len(error["loc"]))}
        own = [it for it in errors if it["type"] != "too_short" or it["loc"] not in parents]
        raise mistaken(path, *map(_describe, own)) from None


def _included(file: ConfigFile, base: Path) -> list[Path]:
    paths = {
        pattern: sorted(glob.glob(pattern, root_dir=base, recursive=True))  # noqa: PTH207
        for pattern in file.include
    }
    for pattern in (each for each, found in paths.items() if not found):
        raise Mistake("include", f"no file matches “{pattern}”.")
    return list(dict.fromkeys(base / name for found in paths.values() for name in found))


def _with_runbooks_of(paths: list[Path], file: ConfigFile) -> ConfigFile:
    runbooks = dict(file.runbooks)
    for path in paths:
        for name, runbook in _parse(path, RunbookFile).runbooks.items():
            if runbooks.setdefault(name, runbook) is not runbook:
                raise mistaken(path, f"runbooks.{name}: it is defined twice. Rename one.")
    return file.model_copy(update={"runbooks": runbooks})


def mistaken(path: Path, *problems: str) -> Refusal:
    several = f" has {len(problems)} mistakes:\n" if len(problems) > 1 else ": "
    return Refusal(Code.CONFIG, printable(f"{path}{several}" + "\n".join(problems)))


def _read(path: Path) -> dict[str, Any]:
    text = ""
    try:
        text = path.read_text(encoding=ENCODING)
        return tomllib.loads(text)
    except FileNotFoundError:
        problem = "there is no such file. Write one, or point to it with --config."
    except OSError as error:
        problem = f"it can't be read: {error.strerror}."
    except UnicodeDecodeError:
        problem = "it isn't UTF-8. Save it again with that encoding."
    except RecursionError:
        problem = "it is nested too deeply."
    except tomllib.TOMLDecodeError as error:
        problem = f"it isn't valid TOML: {error}."
        line = re.search(r"at line (\d+)", str(error))
        culprit = text.split("\n")[int(line[1]) - 1] if line else ""
        if re.search("[“”‘’]", culprit):
            problem += " That line has curled quotes; use straight ones."
        elif "\xa0" in culprit:
            problem += " That line has a non-breaking space; use a plain one."
    raise mistaken(path, problem)


def _secrets(env_file: Path) -> tuple[Secrets, dict[str, str]]:
    try:
        from_file = read_env_file(env_file)
        variables = {**from_file, **os.environ}
        folder = variables.get("DRIFTGATE_SECRETS_DIR") or None
        if folder and not Path(folder).is_dir():
            raise Mistake("DRIFTGATE_SECRETS_DIR", f"{folder} isn't a folder.")
        return read_secrets(from_file, folder), variables
    except UnicodeDecodeError:
        raise mistaken(env_file, "it isn't UTF-8. Save it again with that encoding.") from None
    except OSError as error:
        raise mistaken(Path(error.filename), f"it can't be read: {error.strerror}.") from None


def _database(key: str, url: str, base: Path) -> Location:
    if found := re.fullmatch(r"(?i:postgres(?:ql)?(?:\+asyncpg)?)://(.*)", url.strip()):
        try:
            return Server(f"postgresql://{found[1]}")
        except ValueError:
            mend = "In a password, write @ as %40, / as %2F, # as %23 and ? as %3F."
            raise Mistake(
                key, f"write it as postgresql://USER:PASSWORD@HOST:PORT/NAME. {mend}"
            ) from None
    found = re.fullmatch(r"sqlite(?:\+aiosqlite)?:///(.+)", url)
    if not found or found[1] == ":memory:":
        forms = '"sqlite:///.driftgate/state.db" or "postgresql://USER@HOST/NAME"'
        raise Mistake(key, f"write a SQLite file or a PostgreSQL URL, such as {forms}.")
    return base / Path(found[1]).expanduser()


def _tables(parent: type[Table] = Table) -> Iterator[type[Table]]:
    for table in parent.__subclasses__():
        yield table
        yield from _tables(table)


def _keys(table: type[Table]) -> list[str]:
    return [each.alias or name for name, each in table.model_fields.items()]


def _describe(error: ErrorDetails) -> str:
    steps = [str(step) for step in error["loc"] if isinstance(step, str) and step != "[key]"]
    items = [step + 1 for step in error["loc"] if isinstance(step, int)]
    which = f" (item {items[0]})" if items and steps[0] == "runbooks" else ""
    if error["type"] == "extra_forbidden":
        known = {name for table in _tables() for name in _keys(table)}
        if steps[-1] in known:
            problem = "this key doesn't belong in this table. Check the [heading] above it."
        else:
            problem = "there is no such key." + (suggestion(steps[-1], known) or " Remove it.")
    else:
        said = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        problem = _PROBLEMS.get(error["type"]) or said + ("" if said[-1] in ".?" else ".")
    return f"{'.'.join(steps)}{which}: {problem}"
