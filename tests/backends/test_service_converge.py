"""A service's playbooks, run by `converge` or a runbook, are held to an Ansible fix's evidence."""

import pytest

from tests.support.playbooks import Playbook, open_addresses
from tests.support.site import approved, carried_out, propose
from tests.support.world import OLGA, team

pytestmark = pytest.mark.slow

CONF = "- {name: Conf, put: {name: conf, content: new}, notify: Restart}\n"
FLAKY = "- {name: Flaky, raw: 'test -e {{ home }}/go'}\n"
RESTART = "handlers: [{name: Restart, raw: 'echo restart >> {{ home }}/log'}]"
DRAIN = "\n- {name: Drain, hosts: localhost, gather_facts: false, tasks: [raw: 'touch drained']}"
ORDERS = pytest.mark.parametrize("order", ["converge network", "mend network"])


@pytest.fixture
def book(tmp_path):
    return Playbook(tmp_path / "book")


@pytest.fixture
def service(make_world, book):
    async def make(hosts="web1"):
        return await make_world(f"""{team(top="verify_waits = []")}
[targets.network]
kind = "service"
environment = "prod"
path = "{book.path}"
inventory = "hosts.json"
hosts = "{hosts}"
playbooks.baseline = "site.yml"

[runbooks.mend]
description = "Mend it"
targets = "network"
reversibility = "recoverable"
impact = "one"
path = "{book.path}"
steps = [{{ playbook = "site.yml" }}]
verify = [{{ run = ["true"] }}]
""")

    return make


@ORDERS
async def test_a_lost_handler_is_a_finding_until_the_next_run_does_it(service, book, order):
    book.play(CONF + FLAKY, RESTART)
    world = await service()
    failed = await carried_out(world, order, "failed")
    assert "Left undone: web1: Restart (handler in " in failed.receipt.error
    await world.scan()
    (address,) = await open_addresses(world)
    assert address.startswith("web1: Restart")

    book.on("web1", "go").touch()
    again = await propose(world, order)
    assert "web1: Restart" in again.plan.addresses[0]
    await approved(world, again)
    assert book.on("web1", "log").read_text() == "restart\n" and not await open_addresses(world)


async def test_a_dismissed_handler_is_not_run_and_nothing_to_do_names_its_gaps(service, book):
    book.play(CONF + FLAKY, RESTART)
    world = await service()
    await carried_out(world, "converge network", "failed")
    await world.scan()
    await world.ok(OLGA, "dismiss F1 restarted by hand")
    refusal = (await world.say(OLGA, "run converge network")).refusal
    assert refusal.code == "nothing_to_fix" and "Not checked: Flaky (on web1)" in str(refusal)


@pytest.mark.parametrize(
    ("order", "state"), [("converge network", "unverified"), ("mend network", "failed")]
)
async def test_a_failure_that_is_let_pass_is_no_success(service, book, order, state):
    book.play(CONF + FLAKY.replace("}\n", ", ignore_errors: true}\n"), RESTART)
    done = await carried_out(await service(), order, state)
    assert "web1: Flaky failed, and ignore_errors let that pass" in done.receipt.error


@ORDERS
async def test_a_play_on_localhost_stops_the_run_until_the_hosts_include_it(service, book, order):
    book.write((book.play(CONF, RESTART) / "site.yml").read_text() + DRAIN)
    stopped = await carried_out(await service(), order, "failed")
    assert "leaves out the play “Drain”" in stopped.receipt.error
    assert not book.on("web1", "conf").exists()


@ORDERS
async def test_a_play_on_localhost_runs_and_a_lost_group_is_named(service, book, order):
    book.write((book.play(CONF, RESTART) / "site.yml").read_text() + DRAIN)
    book.edit("hosts: all", "hosts: all:workers")
    done = await carried_out(await service("web1,localhost"), order)
    assert (book / "drained").exists() and "“workers”" in done.note + done.receipt.output
