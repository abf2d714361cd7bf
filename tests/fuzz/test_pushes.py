"""Push events, spoilt. A push that is misread must cause a scan too many, never one too few."""

import json

import aiohttp
import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from driftgate_adapters.events.push import Webhook
from driftgate_adapters.git.paths import affects
from tests.fuzz.mutation import examples, spoilt, written
from tests.support.loopback import serving
from tests.support.world import open_world, team

URL = "https://git.example/team/infra.git"
COMMITS = [{"added": ["a/main.tf"], "modified": ['"caf\\303\\251"'], "removed": []}]
PUSHES = [
    {"ref": "refs/heads/main", "commits": COMMITS, **host}
    for host in (
        {"repository": {"clone_url": URL, "default_branch": "main"}, "forced": False},
        {"project": {"git_http_url": URL, "default_branch": "main"}, "total_commits_count": 1},
    )
]
TARGET = f'[targets.net]\nkind = "terraform"\npath = "a"\ngit = {{ url = "{URL}", ref = "main" }}'
SIGNED = {"X-Gitlab-Token": "secret", "X-Gitlab-Event": "Push Hook"}


@pytest.mark.slow
def test_a_push_is_taken_or_refused(bench, tmp_path):
    (folder := tmp_path / "pushed").mkdir()
    bodies = []

    @examples(100)
    @given(st.sampled_from(PUSHES).flatmap(spoilt))
    def collect(push):
        bodies.append(written(push))

    async def post_all():
        async with open_world(folder, team() + TARGET + '\nenvironment = "prod"') as world:
            app = world.app
            handle = Webhook(world.ctx, "secret", app.config.file.targets, app.provisions).handle
            async with (
                serving([web.post("/", handle)]) as url,
                aiohttp.ClientSession(headers=SIGNED) as http,
            ):
                for push in PUSHES:
                    async with http.post(url, data=json.dumps(push)) as response:
                        assert (await response.json())["targets"] == ["net"]
                for body in bodies:
                    async with http.post(url, data=body) as response:
                        assert response.status in (200, 400), body[:1000]

    collect()
    bench.run(post_all())


def as_git_quotes(path):
    return '"' + "".join(f"\\{byte:03o}" for byte in path.encode()) + '"'


NAMES = st.lists(st.text('ab é😀"\\.', min_size=1, max_size=3), min_size=1, max_size=3)


@examples(100)
@given(NAMES, NAMES)
def test_a_file_in_a_watched_folder_counts_however_it_is_listed(folder, rest):
    watched = "/".join(["infra", *folder])
    changed = "/".join([watched, *rest])
    assert affects([changed], [watched]) and affects([as_git_quotes(changed)], [watched])
    assert not affects([changed], [watched + "2"])
