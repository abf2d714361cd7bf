"""Runbooks of real commands, playbooks, requests and actions."""

import json
import shlex
from dataclasses import replace

import pytest
from aiohttp import web

from driftgate_adapters.backends.runbooks.template import code_in, names_in
from driftgate_core.errors import Refusal
from driftgate_core.model.catalog import Order
from tests.support.alerting import SERVICE, alert, alerting, probe, send
from tests.support.fakes import words
from tests.support.loopback import serving
from tests.support.playbooks import Playbook
from tests.support.world import ANA, BOB, OLGA

HEAD = """
[runbooks.mend]
description = "Mend it"
targets = "api"
reversibility = "recoverable"
impact = "one"
verify_timeout = "0s"
"""


def note(word):
    return f'{{ run = ["./note", "{word}"] }}'


@pytest.fixture
def script(tmp_path):
    """`./note WORD…` logs its arguments, and fails while a file named fail-WORD exists."""
    (tmp_path / "note").write_text('#!/bin/sh\nprintf "%s\\n" "$@" >> log\n! test -e "fail-$1"\n')
    (tmp_path / "note").chmod(0o755)
    (tmp_path / "log").touch()
    return tmp_path / "note"


@pytest.fixture
def log(script):
    return lambda: script.with_name("log").read_text().splitlines()


@pytest.fixture
def runbook(make_world, script):
    async def make(body, **options):
        return await alerting(make_world, HEAD + body, **options)

    return make


async def ran(world, command="run mend api"):
    return await world.approve((await world.run(command)).id)


async def test_a_parameter_fills_one_argument_and_the_card_shows_it(runbook, log):
    world = await runbook(
        'params.text = { pattern = ".+" }\nparams.size = { min = 1, max = 9, default = 3 }\n'
        'params.mode = { choices = ["Fast", "slow"], default = "slow" }\n'
        'steps = [{ run = ["./note", "{text}", "--size={size}", "{mode}", "{}", "${HOME}"] }]'
    )
    for wrong in (
        "text=--force",
        "text={{7*7}}",
        "text=../x",
        "text=a size=10",
        "text=a mode=other",
    ):
        assert await world.refused(OLGA, f"run mend api {wrong}") == "bad_parameter"
    proposal = await ran(world, 'run mend api text="a b; $(touch pwned) {size}" mode=FAST')
    assert log() == ["a b; $(touch pwned) {size}", "--size=3", "Fast", "{}", "${HOME}"]
    assert "1. ./note 'a b; $(touch pwned) {size}' --size=3 Fast" in words(world.chat.top()[0])
    assert proposal.state == "unverified" and "no verification" in proposal.note


@pytest.mark.parametrize("step", [note("a"), '{ run = ["sh", "-c", "cd . && ./note a"] }'])
async def test_the_digest_covers_the_scripts_that_it_names_but_not_their_data(
    runbook, script, log, step
):
    world = await runbook(f"steps = [{step}, {note('log')}]\nverify = [{note('v')}]")
    await world.run("run mend api")
    script.write_text(script.read_text() + "# edited\n")
    assert (await world.approve()).state == "superseded" and log() == []
    script.with_name("log").write_text("more\n")
    assert (await world.approve(2)).state == "verified"


@pytest.mark.parametrize(
    "moved",
    [
        {"verify": "", "undo": "ab", "verify_undo": "c"},
        {"verify": "ab", "undo": "c"},
        {"verify": "a", "undo": "bc"},
    ],
)
async def test_moving_a_step_to_another_list_supersedes_the_proposal(runbook, log, moved):
    def body(lists):
        return "\n".join(
            f"{key} = [{', '.join(map(note, names))}]"
            for key, names in {"steps": "s", **lists}.items()
        )

    world = await runbook(body({"verify": "a", "undo": "b", "verify_undo": "c"}))
    await world.run("run mend api")
    edited = await runbook(body(moved))
    assert (await edited.approve(1)).state == "superseded" and log() == []


async def test_what_a_script_calls_is_covered_and_driftgates_own_files_are_not(runbook, tmp_path):
    files = {"start": "sh lib/$1", "lib/inner": "true", "app/main.py": "one", "queue": "one"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    body = f'steps = [{{ run = ["sh", "start", "inner"] }}]\nverify = [{note("v")}]'
    world = await runbook(body)
    await world.run("run mend api")
    (tmp_path / "lib/inner").write_text("true # edited")
    assert "since it was proposed: lib/inner." in (await world.approve()).note
    (tmp_path / "queue").write_text("two")
    assert "list it under not_code" in (await world.approve(2)).note

    world = await runbook(body, top='not_code = "queue"')
    proposal = await world.run("run mend api")
    for name in ("queue", "app/main.py", ".env"):
        (tmp_path / name).write_text("A=three")
    world = await runbook(body, top='not_code = "queue"', service=f'{SERVICE}ignore = "x"\n')
    assert (await world.approve(proposal.id)).state == "verified"


async def test_what_one_run_writes_leaves_another_waiting(runbook, tmp_path):
    (tmp_path / "count.sh").write_text("# it > reads\necho $1 >> counted")
    steps = '{ run = ["sh", "-c", "date > last"] }, { run = ["sh", "count.sh", "{n}"] }'
    world = await runbook(f"params.n = {{ min = 1, max = 2 }}\nsteps = [{steps}]")
    for number in (1, 2):
        await world.run(f"run mend api n={number}")
    assert [(await world.approve(number)).state for number in (1, 2)] == ["unverified"] * 2
    await world.run("run mend api n=1")
    (tmp_path / "reads").write_text("an input")
    assert (await world.approve(3)).state == "superseded"


@pytest.mark.parametrize("undo_fails", [False, True])
async def test_a_failed_verification_runs_the_undo_that_the_card_showed(
    runbook, script, log, undo_fails
):
    world = await runbook(
        f"steps = [{note('do')}]\nverify = [{note('v')}]\nundo = [{note('undo')}]"
    )
    for word in ("v", "undo")[: 1 + undo_fails]:
        script.with_name(f"fail-{word}").touch()
    proposal = await ran(world)
    assert "If it isn't verified, undo:\n   ./note undo" in words(world.chat.top()[0])
    assert (proposal.state, log()) == ("unverified", ["do", "v", "undo"])
    assert ("didn't finish" if undo_fails else "have run") in proposal.note
    assert await world.refused(ANA, "revert 1") == "no_inverse"


async def test_a_verified_one_is_undone_only_by_a_revert(runbook, log):
    world = await runbook(
        f"steps = [{note('do')}]\nverify = [{note('v')}]\nundo = [{note('undo')}]"
    )
    assert (await ran(world)).state == "verified" and log() == ["do", "v"]
    await ran(world, "revert 1")
    assert log() == ["do", "v", "undo"]


class TestReverts:
    STEPS = (
        'steps = [{ run = ["touch", "made"] }]\nverify = [{ run = ["test", "-e", "made"] }]\n'
        'undo = [{ run = ["%s", "made"] }]\n'
    )
    GONE = 'verify_undo = [{ run = ["test", "!", "-e", "made"] }]\n'

    @pytest.mark.parametrize(("undo", "state"), [("rm", "verified"), ("ls", "unverified")])
    @pytest.mark.slow
    async def test_one_is_verified_by_the_look_that_its_card_showed(self, runbook, undo, state):
        world = await runbook(self.STEPS % undo + self.GONE)
        await ran(world)
        assert "Verify the undo:\n   test '!' -e made" in words(world.chat.top()[0])
        await world.run("revert 1")
        card = words(world.chat.top()[1])
        assert "Verify:\n   test '!' -e made" in card and "Verified if: the steps" in card
        assert (await world.approve(2)).state == state

    async def test_one_with_no_look_says_so_beforehand(self, runbook):
        world = await runbook(self.STEPS % "rm")
        await ran(world)
        await world.run("revert 1")
        assert "Can't be verified: it has no “verify_undo” steps" in words(world.chat.top()[1])
        assert (await world.approve(2)).state == "unverified"

    async def test_one_is_refused_while_the_target_points_elsewhere(self, runbook, tmp_path):
        body = self.STEPS % "rm" + self.GONE
        await ran(await runbook(body, service=f'{SERVICE}env.WHERE = "blue"\n'))
        green = await runbook(body, service=f'{SERVICE}env.WHERE = "green"\n')
        assert "settings have changed" in str((await green.say(OLGA, "revert 1")).refusal)
        assert (tmp_path / "made").exists()
        blue = await runbook(body, service=f'{SERVICE}env.WHERE = "blue"\nenv.API_TOKEN = "x1y2"\n')
        revert = await ran(blue, "revert 1")
        assert (revert.state, revert.plan.caution) == ("verified", "")

    async def test_one_that_an_earlier_release_stored_still_runs(self, runbook):
        world = await runbook(self.STEPS % "rm" + self.GONE)
        done = await ran(world)
        receipt = replace(done.receipt, inverse=Order("mend", undoes=True))
        async with world.ctx.store.write() as tx:
            await tx.proposals.save(replace(done, receipt=receipt), was=done.state)
        assert (await ran(world, "revert 1")).state == "verified"

    async def test_one_of_a_renamed_runbook_says_why_it_is_refused(self, runbook, make_world):
        await ran(await runbook(self.STEPS % "rm"))
        world = await alerting(make_world, HEAD.replace(".mend", ".other") + self.STEPS % "rm")
        refusal = (await world.say(OLGA, "revert 1")).refusal
        assert "api no longer has the runbook “mend”" in str(refusal)

    async def test_a_run_is_reverted_once(self, runbook, log):
        world = await runbook(f"steps = [{note('do')}]\nundo = [{note('undo')}]")
        await ran(world)
        assert [(await world.run("revert 1", who)).id for who in (OLGA, BOB)] == [2, 3]
        await world.approve(2)
        assert (await world.approve(3)).state == "noop" and log() == ["do", "undo"]
        assert "already reverted by #2" in str((await world.say(OLGA, "revert 1")).refusal)

    @pytest.mark.parametrize(("fails", "then"), [("a", "revert 1"), ("b", "resume 2")])
    @pytest.mark.slow
    async def test_one_that_failed_is_repeated_only_if_it_did_nothing(
        self, runbook, script, log, fails, then
    ):
        world = await runbook(f"steps = [{note('do')}]\nundo = [{note('a')}, {note('b')}]")
        await ran(world)
        script.with_name(f"fail-{fails}").touch()
        assert (await ran(world, "revert 1")).state == "failed"
        script.with_name(f"fail-{fails}").unlink()
        assert bool((await world.say(OLGA, "revert 1")).refusal) is (fails == "b")
        await ran(world, then)
        assert log() == ["do", "a", fails, "b"]

    async def test_the_digest_covers_that_look(self, runbook):
        world = await runbook(self.STEPS % "rm" + self.GONE)
        await ran(world)
        await world.run("revert 1")
        weakened = await runbook(self.STEPS % "rm" + 'verify_undo = [{ run = ["true"] }]')
        assert (await weakened.approve(2)).state == "superseded"

    @pytest.mark.parametrize(("before", "state"), [("down", "verified"), ("working", "unverified")])
    async def test_a_check_may_go_back_to_how_it_was_but_no_further(
        self, runbook, tmp_path, before, state
    ):
        world = await runbook(self.STEPS % "rm" + self.GONE)
        probe(world, "api", home=lambda: "working" if (tmp_path / "made").exists() else before)
        await ran(world)
        probe(world, "api", home=lambda: "working" if (tmp_path / "made").exists() else "down")
        revert = await ran(world, "revert 1")
        assert revert.state == state and "down" in revert.note

    @pytest.mark.parametrize(("undo", "undone"), [("rm", True), ("ls", False)])
    async def test_an_automatic_undo_is_looked_at_too(self, runbook, undo, undone):
        world = await runbook(self.STEPS.replace('"-e"', '"-d"') % undo + self.GONE)
        proposal = await ran(world)
        assert proposal.receipt.undone is undone
        assert ("verification passed" if undone else "weren't seen to work") in proposal.note


async def test_a_failed_one_is_resumed_from_that_step_once(runbook, script, log):
    world = await runbook(
        f"steps = [{note('a')}, {note('b')}, {note('c')}]\nverify = [{note('v')}]"
    )
    script.with_name("fail-b").touch()
    assert (await ran(world)).state == "failed"
    progress = [it for it in world.chat.messages.values() if it.key == "progress:1"]
    assert len(progress) == 1
    assert "✓ 1. ./note a\n✗ 2. ./note b\n· 3. ./note c" in words(progress[0].message)

    script.with_name("fail-b").unlink()
    assert [(await world.run("resume 1")).id for _ in range(2)] == [2, 2]
    assert (await world.approve(2)).state == "verified" and log() == ["a", "b", "b", "c", "v"]
    for number in (1, 2):
        assert await world.refused(OLGA, f"resume {number}") == "wrong_state"


async def test_one_whose_steps_changed_is_not_resumed(runbook, script):
    script.with_name("fail-b").touch()
    await ran(await runbook(f"steps = [{note('a')}, {note('b')}]"))
    changed = await runbook(f"steps = [{note('new')}, {note('a')}, {note('b')}]")
    assert "from the start" in str((await changed.say(OLGA, "resume 1")).refusal)


async def test_one_is_not_resumed_on_a_target_that_points_elsewhere(runbook, script):
    script.with_name("fail-b").touch()
    steps = f"steps = [{note('a')}, {note('b')}]"
    await ran(await runbook(steps))
    changed = await runbook(steps, service=f'{SERVICE}env.WHERE = "green"\n')
    assert "settings have changed" in str((await changed.say(OLGA, "resume 1")).refusal)


async def test_a_pause_waits_for_a_new_approval_even_where_the_runbook_is_routine(runbook, log):
    steps = f'steps = [{note("a")}, {{ pause = "Change the DNS" }}, {note("b")}]\n'
    steps += f"verify = [{note('v')}]"
    world = await runbook(steps, prod='bound.recoverable = "one"')
    await world.run("run mend api")
    await world.work()
    assert await world.states() == ["paused", "pending"] and log() == ["a"]
    assert "Approve once this has been done: Change the DNS" in words(world.chat.top()[-1])
    await world.ok(ANA, "decline 2")
    assert (await ran(world, "resume 1")).state == "verified" and log() == ["a", "b", "v"]


async def test_whoever_asked_cannot_approve_the_rest_either(runbook):
    world = await runbook(f'steps = [{{ pause = "Look" }}, {note("a")}]')
    await world.run("run mend api", BOB)
    await world.approve()
    assert await world.refused(BOB, "approve 2") == "self_approval"


async def test_a_request_carries_its_values_as_data_and_its_secret_stays_hidden(
    runbook, monkeypatch
):
    got = []

    async def answer(request):
        got.append((request.raw_path, await request.json(), request.headers["Authorization"]))
        return web.Response(text="marker-in-the-answer")

    monkeypatch.setenv("PURGE", "Bearer marker-token")
    async with serving([web.post("/{path:.*}", answer)]) as url:
        world = await runbook(
            'params.key = { pattern = ".+" }\n'
            f'steps = [{{ http = "{url}/purge/{{key}}", method = "POST", '
            'json = { key = "{key}" }, headers_from.Authorization = "PURGE" }, '
            '{ run = ["sh", "-c", "echo $PURGE $OWN; exit 1"] }]',
            service=f'{SERVICE}env_from.OWN = "PURGE"\n',
        )
        proposal = await ran(world, 'run mend api key=a/b?c"d')
    assert got == [("/purge/a%2Fb%3Fc%22d", {"key": 'a/b?c"d'}, "Bearer marker-token")]
    assert proposal.state == "failed" and b"marker-" not in world.stored_bytes()


async def test_a_playbook_step(runbook, tmp_path):
    playbook = Playbook(tmp_path / "site")
    playbook.play("- " + json.dumps({"put": {"name": "motd", "content": "{{ text }}"}}))
    world = await runbook(
        'path = "site"\nparams.text = { pattern = ".+" }\n'
        'steps = [{ playbook = "site.yml", inventory = "hosts.json", vars.text = "{text}" }]'
    )
    await world.run("run mend api text=hello")
    playbook.write("more: 1", "group_vars/all/more.yml")
    assert (await world.approve()).state == "superseded"
    assert "web1: put: changed" in (await world.approve(2)).receipt.output
    assert playbook.on("web1").read_text() == "hello"


async def test_a_playbooks_roles_are_covered_wherever_they_lie(runbook, tmp_path, tmp_path_factory):
    installed = tmp_path_factory.mktemp("roles")
    playbook = Playbook(tmp_path / "site").play()
    (tmp_path / "books").mkdir()
    (tmp_path / "books/ansible.cfg").write_text(f"[defaults]\nroles_path = {installed}")
    world = await runbook('path = "books"\nsteps = [{ playbook = "../site/site.yml" }]')
    await world.run("run mend api")
    for number, name in enumerate(["roles/a/tasks/main.yml", f"{installed}/b/tasks/main.yml"], 1):
        playbook.write("- raw: reboot", name)
        assert name in (await world.approve(number)).note


async def test_an_action_step_is_offered_on_a_symptom_and_verified_by_its_going(
    kube, watch_cluster
):
    pod = min(kube.deploy().pod_names())
    waiting = {"running": None, "waiting": {"reason": "CrashLoopBackOff"}}
    kube.report(pod, containerStatuses=[{"name": "web", "state": waiting}])
    world = await watch_cluster(
        HEAD.replace('"api"', '"network"').replace('"one"', '"service"')
        + 'on.symptom = "crash-loop"\nparams.it = { pattern = ".+", from_label = "workload" }\n'
        'steps = [{ action = "restart", params.workload = "{it}" }]'
    )
    await world.scan()
    (card,) = world.chat.top()
    assert "1. action restart workload=deployment/web" in words(card) and "crash loop" in words(
        card
    )
    assert (await world.approve()).state == "verified" and pod not in kube.pod_names()


async def test_a_script_that_is_edited_during_the_run_is_not_run(runbook, tmp_path, log):
    (tmp_path / "second").write_text("./note reviewed\n")
    edit = '{ run = ["sh", "-c", "echo ./note edited > second"] }'
    done = await ran(await runbook(f'steps = [{edit}, {{ run = ["sh", "second"] }}]'))
    assert done.state == "failed" and "second changed after approval" in done.receipt.error
    assert log() == []


async def test_a_reverted_one_cannot_be_carried_on(runbook, log):
    world = await runbook(
        f'steps = [{note("a")}, {{ pause = "Look" }}, {note("b")}]\nundo = [{note("u")}]'
    )
    await ran(world)
    await ran(world, "revert 1")
    assert await world.states() == ["paused", "noop", "unverified"] and log() == ["a", "u"]
    assert await world.refused(OLGA, "resume 1") == "wrong_state"


async def test_an_alert_that_flaps_during_a_pause_does_not_start_it_again(runbook):
    world = await runbook(f'on.alertname = "DiskFull"\nsteps = [{note("a")}, {{ pause = "Look" }}]')
    await send(world, alert())
    await world.approve()
    await send(world, alert(status="resolved"))
    await send(world, alert(began="03:10"))
    assert await world.states() == ["paused", "pending"]


async def test_a_check_that_recovers_for_a_moment_verifies_nothing(runbook, log):
    service = f'{SERVICE}checks.home.tcp = "127.0.0.1:1"\n'
    world = await runbook(f'on.check = "home"\nsteps = [{note("a")}]', service=service)
    moment = iter(["working"])
    probe(world, "api", home=lambda: next(moment, "down") if log() else "down")
    await world.ok(OLGA, "health api")
    assert (await world.approve()).state == "unverified"


async def test_output_that_is_named_like_a_secret_is_not_kept(runbook, tmp_path):
    (tmp_path / "answer").write_text('{"api_key": "AKEY123456789"}')
    world = await runbook('steps = [{ run = ["cat", "answer"] }]')
    assert "api_key" in (await ran(world)).receipt.output
    assert b"AKEY123456789" not in world.stored_bytes()


@pytest.mark.parametrize(
    ("refused", "commands"),
    [
        (True, ["sh -c -- 'echo {x}'", "docker exec a bash -c -x 'echo {x}'", "sh {x}"]),
        (True, ["timeout 5 {x}", "sudo -u app env A=1 {x}", "node -p {x}", "python3 -cf({x})"]),
        (True, ["awk '/{x}/' log", "kubectl exec a -- sh {x}", "bash -o pipefail -c {x}"]),
        (False, ["kubectl cordon node {x}", "rm -- {x}", "sudo -u {x} ls", "env A={x} ls {x}"]),
        (False, ["sh fix {x}", "sh -c 'ls $1' sh {x}", "python3 a.py -c {x}", "awk -v n={x} 1"]),
    ],
)
def test_where_a_parameter_would_be_code(refused, commands):
    reached = [it for it in commands if names_in(code_in(shlex.split(it)))]
    assert reached == (commands if refused else [])


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('steps = [{ run = ["{it}"] }]', "can't be the program"),
        ('steps = [{ run = ["bash", "-ec", "rm {it}"] }]', "what a shell or ssh reads"),
        ('steps = [{ run = ["sudo", "python3", "-c", "{it}"] }]', "what a shell or ssh reads"),
        ('steps = [{ run = ["ssh", "host", "rm", "{it}"] }]', "what a shell or ssh reads"),
        ('params.token.pattern = ".+"\nsteps = [{ run = ["a"] }]', "env_from for a secret"),
        ('steps = [{ http = "http://{it}/" }]', "can't choose"),
        ('steps = [{ run = ["a", "{other}"] }]', "{other}, which isn't under params"),
        ('steps = [{ run = ["a"], pause = "b" }]', "exactly one of"),
        ('steps = [{ run = "a b" }]', "write a list"),
        ("steps = []", "steps"),
        ('steps = [{ run = ["a"] }]\nverify_undo = [{ run = ["b"] }]', "needs undo steps"),
        ('on.alertname = "A"\nsteps = [{ run = ["a"] }]', "needs a from_label or a default"),
        ('steps = [{ action = "restrat" }]', "Did you mean “restart”?"),
        ('steps = [{ action = "restart" }]', "impact: its step restart is service"),
    ],
)
async def test_a_mistake_in_a_runbook_stops_start_up(make_world, body, expected):
    head = HEAD.replace('"api"', '"network"')
    with pytest.raises(Refusal, match=r"runbooks\.mend") as raised:
        await alerting(make_world, f'{head}params.it = {{ pattern = ".+" }}\n{body}')
    assert expected in str(raised.value)


async def test_an_included_file_can_hold_only_runbooks(make_world, tmp_path):
    (tmp_path / "more.toml").write_text('[roles]\napprovers = ["cli:eve"]')
    for pattern, expected in {
        "more.toml": "more.toml: roles",
        "none/*.toml": "no file matches",
    }.items():
        with pytest.raises(Refusal, match=expected):
            await alerting(make_world, top=f'include = "{pattern}"')
