"""That every limit in the docs has a case, and those on documents, at each and past it.

The cases take their figures from the docs. The costliest are in `rehearsals/largest.py`.
"""

import json
import os
import re
from pathlib import Path

import pytest
from aiohttp import web

from driftgate_adapters.backends._shared.diff import as_document
from driftgate_adapters.backends._shared.inputs.tree import MOST_FILES
from driftgate_adapters.backends.kubernetes import kubectl
from driftgate_adapters.editing import yaml_text
from driftgate_adapters.editing.text import CannotRewrite
from driftgate_adapters.monitoring import alerts
from driftgate_adapters.nesting import load_json
from driftgate_adapters.process import runner
from driftgate_adapters.settings import Connection
from driftgate_adapters.web.client import open_client
from driftgate_core.errors import BackendError
from driftgate_core.redaction import Redactor
from driftgate_core.text import as_address
from tests.fuzz.bench import entry, plan_of, play_of, read_plan, read_play
from tests.fuzz.limits import MB, ROWS, figure
from tests.fuzz.mutation import nested
from tests.support.loopback import serving
from tests.support.world import team

pytestmark = pytest.mark.usefixtures("capped")
DEEPEST = figure("Nesting in a plan, manifest, alert or Ansible result")
LONGEST_ADDRESS = figure("The address of a Terraform resource or an Ansible task")
TOO_DEEP = f"more than {DEEPEST} levels deep"
CAPTURED = '[targets.network]\nkind = "terraform"\nenvironment = "prod"\nplan_json = "plan.json"'
WRAPS = {"lists": lambda it: [it], "objects": lambda it: {"a": it}}


def test_every_row_of_the_docs_has_a_case():
    here = Path(__file__).parent
    files = [*here.glob("test_limits*.py"), here.parent / "rehearsals/largest.py"]
    code = "".join(file.read_text() for file in files)
    assert set(re.findall(r'\bfigures?\(\s*"(.+?)"', code)) == set(ROWS)


def test_the_limits_that_are_too_costly_to_try_here_are_those_of_the_code():
    assert {
        figure("A plan, live or in `plan_json`"),
        figure("A tool's output"),
        figure("An answer from a cluster, Argo CD, GitHub or a source of alerts"),
    } == {runner.LARGEST_OUTPUT}
    assert figure("The files that a digest covers") == MOST_FILES


async def test_a_plan_file_is_refused_by_its_size_or_for_having_none(
    make_world, tmp_path, monkeypatch
):
    world, file = await make_world(team() + CAPTURED), tmp_path / "plan.json"
    monkeypatch.setattr(Path, "read_bytes", lambda _: b"{}")
    file.touch()
    os.truncate(file, runner.LARGEST_OUTPUT)
    assert "isn't the output" in (await world.scan()).error
    monkeypatch.delattr(Path, "read_bytes")
    os.truncate(file, runner.LARGEST_OUTPUT + 1)
    assert "larger than 256 MB" in (await world.scan()).error
    file.unlink()
    os.mkfifo(file)
    assert "isn't a regular file" in (await world.scan()).error


async def test_an_answer():
    async def answer(request):
        return web.Response(body=b"x" * int(request.query["size"]))

    async with serving([web.get("/", answer)]) as url, open_client(Connection(), {}) as client:
        assert len((await client.request("GET", f"{url}?size={MB}", largest=MB))[1]) == MB
        with pytest.raises(BackendError, match="more than 1 MB"):
            await client.request("GET", f"{url}?size={MB + 1}", largest=MB)


def labelled(number):
    return {"status": "firing", "labels": {f"label{it}": "x" for it in range(number)}}


def test_a_poll_names_the_limit_that_it_is_past():
    def poll(listed):
        return alerts.from_poll(json.dumps(listed).encode(), True, Redactor())

    assert len(poll([labelled(1)] * alerts.MOST_ALERTS).firing) == alerts.MOST_ALERTS
    for listed, said in [
        ([labelled(1)] * (alerts.MOST_ALERTS + 1), "10,000 alerts"),
        ([labelled(alerts.MOST_LABELS + 1)], "100 labels"),
        (nested(DEEPEST + 1), TOO_DEEP),
    ]:
        with pytest.raises(BackendError, match=said):
            poll(listed)


@pytest.mark.parametrize("read", [load_json, lambda *given: next(kubectl._documents(*given))])
@pytest.mark.parametrize("levels", [DEEPEST + 1, 100_000])
def test_nesting_in_json(read, levels):
    assert read(json.dumps(nested(DEEPEST)), "It") == nested(DEEPEST)
    with pytest.raises(BackendError, match=TOO_DEEP):
        read("[" * levels + "]" * levels, "It")


@pytest.mark.parametrize("wrap", WRAPS.values(), ids=WRAPS)
def test_the_deepest_plan_can_hold_the_deepest_json_in_a_string(wrap):
    def plan(levels):
        old, new = (
            {"a": nested(levels, json.dumps(nested(DEEPEST, it, wrap)), wrap)} for it in (1, 2)
        )
        return plan_of(entry(old, new), resource_drift=[entry(new, old)])

    # The plan, its list, the entry, its change and the resource are five levels.
    assert read_plan(plan(DEEPEST - 5)).changes[0].cause == "outside"
    with pytest.raises(BackendError, match=TOO_DEEP):
        read_plan(plan(DEEPEST - 4))


def test_json_in_a_string_is_text_once_it_is_too_deep():
    half = DEEPEST // 2
    assert as_document(json.dumps(nested(half, json.dumps(nested(half)))))
    assert as_document(json.dumps(nested(half, json.dumps(nested(half + 1))))) is None


def test_nesting_in_an_ansible_result():
    def play(levels):
        return play_of(diff={"before": {}, "after": nested(levels, wrap=WRAPS["objects"])})

    assert read_play(play(DEEPEST - 2)).changes
    with pytest.raises(BackendError, match=TOO_DEEP):
        read_play(play(DEEPEST - 1))


@pytest.mark.parametrize(
    "text", [json.dumps(nested(DEEPEST + 1)), "- " * 1000 + "1", "&a [*a]"], ids=range(3)
)
def test_nesting_in_yaml(text):
    deepest = yaml_text.with_value(json.dumps(nested(DEEPEST)), 0, nested(DEEPEST, 2))
    assert json.loads(deepest) == nested(DEEPEST, 2)
    with pytest.raises(CannotRewrite, match=TOO_DEEP):
        yaml_text.documents(text)


def test_aliases_in_yaml():
    def aliased(times):
        return f"shared:\n- &a {'x' * 1023}\n" + "- *a\n" * times + "own: old\n"

    # An alias adds the length of its value, less its own.
    most = figure("What aliases add to a YAML file that driftgate patches") // (1024 - 5)
    edited = yaml_text.with_value(
        aliased(most), 0, {"shared": ["x" * 1023] * (most + 1), "own": "new"}
    )
    assert edited == aliased(most).replace("old", "new")
    doubling = "- &n0 x\n" + "".join(f"- &n{n + 1} [*n{n}, *n{n}]\n" for n in range(90))
    for text in (aliased(most + 1), doubling):
        with pytest.raises(CannotRewrite, match="aliases add more than 4 MB"):
            yaml_text.documents(text)


def test_an_address():
    longest = "é" * (LONGEST_ADDRESS // 2)
    assert as_address(longest) == longest
    cut = {as_address(longest + it) for it in "ab"}
    assert len(cut) == 2 and all(len(it.encode()) <= LONGEST_ADDRESS for it in cut)
