"""A private copy of a target's chart, unpacked and with its dependencies."""

import re
import shutil
import tarfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from driftgate_adapters.backends.helm.program import Helm
from driftgate_adapters.backends.helm.settings import HelmSettings
from driftgate_adapters.backends.kubernetes.objects import SHAPE_ERRORS, Json
from driftgate_adapters.files import in_thread, sha256
from driftgate_adapters.process import runner
from driftgate_adapters.process.paths import require_paths
from driftgate_core.errors import BackendError
from driftgate_core.redaction import Redactor

_DEEPEST_DEPENDENCY = 10
_IN_A_CRDS_FOLDER = re.compile(r"(charts/[^/]+/)*crds/")


@asynccontextmanager
async def chart_copy(helm: Helm, settings: HelmSettings) -> AsyncIterator[Path]:
    """Yield the copy's folder. It can't change under a plan, and the original isn't written to."""
    assert settings.chart, "only a target with a chart is rendered"
    async with runner.scratch() as scratch:
        try:
            folder = await _fetch(helm, settings.chart, settings.version or "", scratch / "chart")
        except (OSError, tarfile.TarError) as error:
            raise BackendError(f"The chart can't be read: {helm.quote(str(error))}") from None
        except (yaml.YAMLError, *SHAPE_ERRORS):
            raise BackendError(
                "A Chart.yaml or Chart.lock of the chart isn't valid. Run “helm lint” on it."
            ) from None
        yield folder


@dataclass(frozen=True)
class Source:
    """Private copies of a chart and its values files."""

    chart: Path
    values: tuple[Path, ...]
    # Of each file of the chart, by its path, and of each values file.
    hashes: dict[str, str]
    values_hashes: tuple[str, ...]

    @property
    def has_crds(self) -> bool:
        """Whether the chart or one of its dependencies has a `crds` folder."""
        return any(map(_IN_A_CRDS_FOLDER.match, self.hashes))


@asynccontextmanager
async def source_copy(
    helm: Helm, settings: HelmSettings, redactor: Redactor
) -> AsyncIterator[Source]:
    """Yield the copies. The redactor learns the values' secrets, which Helm's errors may quote."""
    async with chart_copy(helm, settings) as chart:
        yield await in_thread(_with_values, chart, settings.values, redactor)


def _with_values(chart: Path, values: Sequence[Path], redactor: Redactor) -> Source:
    require_paths(*values)
    copies = tuple(chart.with_name(f"{index}-{path.name}") for index, path in enumerate(values))
    for path, copy in zip(values, copies, strict=True):
        try:
            shutil.copyfile(path, copy)
            redactor.learn_named(list(yaml.load_all(copy.read_bytes(), yaml.BaseLoader)))
        except OSError as error:
            raise BackendError(f"{path.name} can't be read: {error.strerror}.") from None
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            where = f" at line {mark.line + 1}" if mark else ""
            raise BackendError(f"{path.name} isn't valid YAML{where}. Correct it.") from None
    files = filter(Path.is_file, chart.rglob("*"))
    hashes = {str(path.relative_to(chart)): sha256(path) for path in files}
    return Source(chart, copies, hashes, tuple(map(sha256, copies)))


async def _fetch(helm: Helm, source: Path | str, version: str, to: Path, depth: int = 0) -> Path:
    if depth > _DEEPEST_DEPENDENCY:
        raise BackendError("The chart's dependencies form a loop. Check their Chart.yaml files.")
    if isinstance(source, str):
        async with runner.scratch() as downloads:
            await helm.pull(source, version, downloads)
            await in_thread(_unpack, next(downloads.iterdir()), to)
    else:
        await in_thread(_copy, source, to)
    await in_thread(_unpack_dependencies, to)
    for number, needed in enumerate(await in_thread(_missing_dependencies, to)):
        name, repository = needed["name"], needed["repository"].rstrip("/")
        origin: Path | str = f"{repository.removeprefix('@').removeprefix('alias:')}/{name}"
        if repository.startswith("file://"):
            if isinstance(source, str):
                raise BackendError(f"The chart was packaged without its dependency {name}.")
            origin = source / repository.removeprefix("file://")
        inside = to / "charts" / f"dependency-{number}"
        await _fetch(helm, origin, str(needed.get("version", "")), inside, depth + 1)
    return to


def _copy(source: Path, to: Path) -> None:
    require_paths(source)
    if source.is_file():
        _unpack(source, to)
    elif (source / "Chart.yaml").is_file():
        shutil.copytree(
            source, to, ignore=shutil.ignore_patterns(".git"), copy_function=shutil.copyfile
        )
        for folder in (to, *filter(Path.is_dir, to.rglob("*"))):
            folder.chmod(0o700)
    else:
        raise BackendError(f"{source.name} has no Chart.yaml. Set chart to the chart's own folder.")


def _unpack(archive: Path, to: Path) -> None:
    """Write the files of a chart's archive, without the folder that they are all in."""
    with tarfile.open(archive) as packed:
        for member in packed:
            parts = Path(member.name).parts[1:]
            content = packed.extractfile(member) if member.isfile() else None
            if content and parts and ".." not in parts:
                to.joinpath(*parts).parent.mkdir(parents=True, exist_ok=True)
                to.joinpath(*parts).write_bytes(content.read())


def _unpack_dependencies(chart: Path) -> None:
    for archive in sorted(chart.glob("charts/*.tgz")):
        _unpack(archive, archive.with_suffix(".unpacked"))
        archive.unlink()
    for inner in chart.glob("charts/*/"):
        _unpack_dependencies(inner)


def _read(path: Path) -> Json:
    # This loader keeps a version such as 1.10 as it is written.
    return (yaml.load(path.read_bytes(), yaml.BaseLoader) or {}) if path.is_file() else {}


def _missing_dependencies(chart: Path) -> list[Json]:
    """Return the dependencies that aren't in the `charts` folder, at their locked versions."""
    present = {_read(path).get("name") for path in chart.glob("charts/*/Chart.yaml")}
    declared, locked = (
        {
            each["name"]: each
            for name in names
            for each in _read(chart / name).get("dependencies") or ()
        }
        for names in (("Chart.yaml", "requirements.yaml"), ("Chart.lock", "requirements.lock"))
    )
    return [
        locked.get(name, each)
        for name, each in declared.items()
        if name not in present and each.get("repository")
    ]
