"""Fetching a chart and its dependencies."""

import subprocess
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from driftgate_adapters.backends._shared.settings import Provisions
from driftgate_adapters.backends.helm.chart import source_copy
from driftgate_adapters.backends.helm.kind import HelmKind
from driftgate_adapters.backends.helm.program import Helm
from driftgate_adapters.backends.kubernetes.kubectl import Kubectl
from driftgate_core.digest import Digester
from driftgate_core.errors import BackendError
from tests.support.programs import program

pytestmark = pytest.mark.slow


def write_chart(folder, version, more=""):
    folder.mkdir(exist_ok=True)
    text = f"apiVersion: v2\nname: {folder.name}\nversion: {version}\n{more}"
    (folder / "Chart.yaml").write_text(text)
    return folder


@pytest.fixture
def repository(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    served, helm = tmp_path / "served", program("helm", "base")
    for version in ("1.0.0", "1.1.0"):
        chart = write_chart(tmp_path / "cache", version)
        subprocess.run([helm, "package", chart, "-d", served], check=True, capture_output=True)
    subprocess.run([helm, "repo", "index", served], check=True)
    handler = partial(SimpleHTTPRequestHandler, directory=served)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


async def chart_files(**keys):
    programs = {"binary": str(program("helm", "base")), "kubectl": str(program("kubectl", "base"))}
    settings = HelmKind.model_validate({"kind": "helm", "release": "shop", **programs, **keys})
    kubectl = Kubectl(settings, Provisions(Digester(b"", "", "")))
    async with source_copy(Helm(settings, kubectl), settings, kubectl.redactor) as source:
        texts = [path.read_text() for path in source.chart.rglob("Chart.yaml")]
    assert not source.chart.exists()
    return "".join(texts)


async def test_a_chart_and_its_locked_dependencies_come_from_a_repository(tmp_path, repository):
    assert "version: 1.0.0" in await chart_files(chart=f"{repository}/cache", version="1.0.0")
    with pytest.raises(BackendError, match="helm pull of cache 7 failed"):
        await chart_files(chart=f"{repository}/cache", version=7)

    write_chart(tmp_path / "common", "3.0.0")
    needs = f"""dependencies:
- {{name: cache, version: VERSION, repository: "{repository}"}}
- {{name: common, version: 3.0.0, repository: "file://../common"}}
"""
    shop = write_chart(tmp_path / "shop", "2.0.0", needs.replace("VERSION", "1.x"))
    (shop / "Chart.lock").write_text(needs.replace("VERSION", "1.0.0"))
    files = await chart_files(chart=str(shop))
    assert "name: cache\nversion: 1.0.0" in files and "name: common\nversion: 3.0.0" in files
    assert not (shop / "charts").exists()

    (tmp_path / "prod.yaml").write_text("a: 1\npassword: [hunter2-hunter2\n")
    with pytest.raises(BackendError, match=r"^prod.yaml isn't valid YAML at line \d. Correct it.$"):
        await chart_files(chart=str(shop), values=str(tmp_path / "prod.yaml"))
