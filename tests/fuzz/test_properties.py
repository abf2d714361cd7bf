"""Whatever comes in, a parser gives something to store and show, or an error of its own."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftgate_adapters.backends.terraform import document, secrets
from driftgate_adapters.backends.terraform.changes import Describer
from driftgate_adapters.backends.terraform.events import Transcript
from driftgate_adapters.monitoring import alerts
from driftgate_core.commands.verbs import VERBS
from driftgate_core.errors import BackendError, Code
from driftgate_core.model.alert import Resolution
from driftgate_core.redaction import Redactor
from driftgate_core.workflows.health.alerts import receive
from tests.fuzz.bench import DIGEST, check_renders, check_storable, read_plan, read_play
from tests.fuzz.mutation import examples, odd_texts, sample, spoilt, written
from tests.support.alerting import alert
from tests.support.world import ANA

(PLAN,) = sample("plan.json")
PLAY = sample("ansible.jsonl")
TIMES = [
    "0001-01-01T00:00:00Z",
    "0001-01-01T00:00:00+23:59",
    "9999-12-31T23:59:59-23:59",
    "2025-01-07",
]
POLLED = {**alert(), "status": {"state": "active", "silencedBy": []}}
PENDING = {"labels": alert()["labels"], "state": "firing", "activeAt": "2025-01-07T03:00:00Z"}
COMMANDS = [
    *(line.split() for line in VERBS),
    *map(
        str.split,
        [
            "findings network --page 1",
            "show F1",
            "history 1 --page 2",
            "report 30d",
            "fix F1 --safe",
            "approve 1 --plan ab",
            "decline #1 not now",
            "break-glass 1 --reason why --confirm network",
            "snooze F1 4h noisy",
            "mute network noisy",
            "unmute network",
            "run scale network workload=deployment/web replicas=2",
            "freeze prod 2h release",
            "unfreeze prod",
            "add-server network web9 192.0.2.1 --group web --port 22",
            "add-ssh-key network ssh-ed25519 AAAA ana",
        ]
        * 4,
    ),
]
WORDS = st.one_of(
    odd_texts.map(lambda it: it[:1500]),
    st.sampled_from(["2147483647", "9" * 30, "#0", "F²", "٣", "1e9", "nan", "0s", "0.0001ms"]),
    st.sampled_from(["999999999d", "3650d", "٣h", "--page", "--plan=", "—reason", "=", "a=", '""']),
    st.text(st.characters(), max_size=8),
)


@st.composite
def commands(draw):
    words = list(draw(st.sampled_from(COMMANDS)))
    for _ in range(draw(st.integers(0, 2))):
        place, word = draw(st.integers(1, len(words))), draw(WORDS)
        kept = "".join(words[place : place + 1]).rpartition("=")[0]
        words[place : place + draw(st.integers(0, 1))] = [f"{kept}={word}" if kept else word]
    return draw(st.sampled_from([" ".join, tuple]))(words)


def test_commands(bench):
    bench.run(bench.world.drift())
    answers = st.dictionaries(st.sampled_from(["reason", "confirm", "parameters"]), WORDS)

    async def say(command, filled):
        reply = await bench.world.say(ANA, command, answers=filled)
        assert not reply.refusal or reply.refusal.code not in (Code.INTERNAL, Code.STORE)
        check_storable(json.loads(json.dumps(reply.envelope, default=str)))
        await check_renders(reply.message)
        await bench.check_sent()

    @examples(70)
    @given(commands(), st.just({}) | answers)
    def holds(command, filled):
        bench.run(say(command, filled))

    holds()


def test_plans(bench):
    @examples(30)
    @given(spoilt(PLAN))
    def holds(plan):
        try:
            survey = read_plan(plan)
        except BackendError as error:
            check_storable(str(error))
        else:
            assert bench.run(bench.scan(survey)).result != "clean"

    holds()


@examples(100)
@given(spoilt({key: PLAN[key] for key in ("format_version", "resource_changes", "output_changes")}))
def test_the_changes_of_a_plan(plan):
    with suppress(BackendError):
        check_storable(read_plan(plan))


@examples(100)
@given(spoilt(PLAN))
def test_learning_secrets_from_the_plan_of_a_failed_run(plan):
    with suppress(BackendError):
        secrets.learn_from(Redactor(), document.parse(written(plan), "It"))


@examples(200)
@given(spoilt(sample("apply.jsonl")[-4:]))
def test_the_events_of_an_apply(events):
    name = Describer(Redactor(), DIGEST).address
    transcript = Transcript(lambda address, _: check_storable(name(address)))
    for event in events:
        transcript.feed(written(event))
    check_storable(Redactor().text(transcript.said() + transcript.errors()))


@pytest.mark.slow
def test_ansible_events(bench):
    @examples(50)
    @given(spoilt(PLAY))
    def holds(events):
        try:
            survey = read_play(events)
        except BackendError as error:
            check_storable(str(error))
        else:
            bench.run(bench.scan(survey))

    holds()


@pytest.mark.slow
def test_alerts_by_webhook(bench):
    async def take(batch):
        check_storable(batch)
        await receive(bench.world.ctx, batch.firing, batch.resolved)
        await bench.check_sent()
        await receive(bench.world.ctx, [], [Resolution(each) for each in batch.firing])
        await bench.check_sent()
        bench.world.clock.advance(days=1)

    @examples(60)
    @given(spoilt({"status": "firing", "alerts": [alert(), alert("Other", "resolved")]}, TIMES))
    def holds(payload):
        try:
            batch = alerts.from_webhook(written(payload).encode(), Redactor())
        except alerts.Malformed as error:
            check_storable(str(error))
        else:
            bench.run(take(batch))

    holds()


@examples(150)
@given(spoilt([POLLED], TIMES) | spoilt({"data": {"alerts": [PENDING]}}, TIMES), st.booleans())
def test_alerts_by_poll(answer, alertmanager):
    try:
        check_storable(alerts.from_poll(written(answer).encode(), alertmanager, Redactor()))
    except BackendError as error:
        check_storable(str(error))
