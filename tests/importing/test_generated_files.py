"""The files that an import writes."""

import json
import os
import re
import socket
import subprocess
import sys
import tomllib
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
import yaml

from driftgate_bot.config.load import load
from driftgate_bot.importing.generate import generate
from driftgate_bot.importing.model import (
    Database,
    Disk,
    KeyValue,
    Link,
    Plain,
    Property,
    ResourceKind,
    Secret,
    Service,
    ServiceType,
    Stack,
)
from tests.support.imported import set_up, stopping_afterwards
from tests.support.processes import ME, eventually
from tests.support.programs import program
from tests.support.sshd import open_sshd

ODD = '{{ 1 + 1 }} {% if %} {# %(x)s 5% $PORT `id` it\'s "so" \\ é\x7f\r\nnext\n'
ODD_DATABASE = Database("API", database_name="a b/c=d'", user='o"dd {{ x }}@')
PRINT_ENV = "python3 -c 'import json, os; print(json.dumps(dict(os.environ)))' # {{ 5% }}"


def service(name, kind=ServiceType.WEB, runtime="node", start_command="npm start", **keys):
    return Service(name, kind, runtime, start_command=start_command, **keys)


STACK = Stack(
    services=(
        service("API", domains=("Shop.example.com", "*.example.com"), health_check_path="/{{ x #'"),
        service("api", ServiceType.PRIVATE, disk=Disk("files", "/opt/render/project/src/files")),
        service("admin", restricted=True, domains=("admin.example.org",)),
        service("box", ServiceType.PRIVATE, "docker"),
        service("site", ServiceType.STATIC, "static", None, domains=("www.example.com",)),
        service("server", ServiceType.WORKER, instances=3),
        service(
            "Slack",
            ServiceType.CRON,
            start_command=PRINT_ENV,
            schedule="*/5 * * * *",
            root_dir="it's {{ here }}",
            variables={
                "ODD": Plain(ODD),
                "no": Plain("0755"),
                "APP_SLACK_BOT_TOKEN": Plain("plain"),
                "BOT_TOKEN": Secret("Slack", "BOT_TOKEN"),
                "DB": Link(ResourceKind.DATABASE, "API", Property.CONNECTION_STRING),
                "DB_USER": Link(ResourceKind.DATABASE, "API", Property.USER),
                "BOX": Link(ResourceKind.SERVICE, "box", Property.PORT),
                "WORKER": Link(ResourceKind.SERVICE, "server", Property.PORT),
            },
        ),
    ),
    databases=(ODD_DATABASE,),
    key_values=(KeyValue("キャッシュ", "noeviction"),),
)


def write(folder, stack):
    for name, text in generate(stack, "127.0.0.1", "/srv/git/shop").files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def configuration(stack):
    return tomllib.loads(generate(stack, "192.0.2.7", "/srv/git/shop").files["driftgate.toml"])


def test_the_configuration_loads_with_a_name_for_each_part(tmp_path):
    write(tmp_path, STACK)
    names = set(load(tmp_path / "driftgate.toml").estate.targets)
    assert names == {"server", "api", "api-2", "api-3", "admin", "site", "server-2", "slack"}


def test_it_is_closed_and_schedules_backups():
    config = configuration(STACK)
    assert config["roles"] == {"approvers": [ME], "break_glass": []}
    assert config["environments"] == {"default": {"channels": [], "self_approval": False}}
    assert {"backup_cron", "verify_cron"} < set(config["targets"]["api-3"]["database"])
    assert config["targets"]["slack"]["env_from"] == {
        name: name for name in ("APP_SLACK_BOT_TOKEN", "APP_API_3_PASSWORD")
    }


def test_a_service_that_listens_has_two_instances_unless_it_has_a_disk():
    hosts = yaml.safe_load(generate(STACK, "a.example.com", "/git").files["ansible/hosts.yml"])
    sizes = {name: len(group["hosts"]) for name, group in hosts["all"]["children"].items()}
    expected = {"api": 2, "api_2": 1, "admin": 2, "site": 2, "server_2": 3, "slack": 1}
    assert sizes == {f"service_{name}": size for name, size in expected.items()}


def test_secrets_share_a_variable_only_if_they_are_the_same():
    shared, alike = Secret("a-b", "KEY"), Secret("a", "B_KEY")
    one = service("one", variables={"X": shared, "Y": alike})
    targets = configuration(Stack((one, service("two", variables={"Z": shared}))))["targets"]
    assert list(targets["one"]["env_from"]) == ["APP_A_B_KEY", "APP_A_B_KEY_2"]
    assert list(targets["two"]["env_from"]) == ["APP_A_B_KEY"]


def test_what_is_left_out_or_left_to_do_is_a_gap():
    gaps = {(gap.category, gap.subject) for gap in generate(STACK, "192.0.2.7", "/git").gaps}
    assert {subject for category, subject in gaps if category == "unsupported"} == {
        "autoDeploy",
        "box.runtime",
        "API.domains",
        "admin.domains",
        "Slack.WORKER",
    }
    to_do = {"Slack.BOT_TOKEN", "API.domains", "api.disk", "api.runtime", "admin.ipAllowList"}
    assert to_do <= {subject for category, subject in gaps if category == "action"}


def actions(stack):
    gaps = generate(stack, "192.0.2.7", "/git").gaps
    return [(gap.subject, gap.detail) for gap in gaps if gap.category == "action"]


def test_an_address_that_only_worked_on_render_is_a_gap():
    variables = {
        "CACHE": Link(ResourceKind.KEY_VALUE, "cache", Property.HOST),
        "URL": Plain("http://api/v1"),
        "PEERS": Plain("other:1,api:8080"),
        "API_HOST": Plain("api"),
        "PGHOST": Link(ResourceKind.DATABASE, "db", Property.HOST),
        "PGPORT": Link(ResourceKind.DATABASE, "db", Property.PORT),
        "OUTSIDE": Plain("https://api.example.com:8443/api"),
        "ROLE": Plain("api"),
    }
    services = (
        service("api", ServiceType.PRIVATE, start_command="gunicorn -b 0.0.0.0:8080 app"),
        service("web", start_command="serve --port ${PORT:-3000}", variables=variables),
    )
    found = dict(actions(Stack(services, (Database("db"),), (KeyValue("cache"),))))
    named = {key for key in (*variables, "startCommand") if f"web.{key}" in found}
    assert named == {"CACHE", "URL", "PEERS", "API_HOST"}
    assert "127.0.0.1:10000" in found["web.URL"]
    assert "port 8080" in found["api.startCommand"]


def test_no_suggested_cutover_can_be_taken_for_a_copy_of_the_data():
    web = service("web", domains=("example.com",), branch="a;b")
    told = " ".join(detail for _, detail in actions(Stack((web,), (Database("db"),))))
    assert re.findall("`driftgate run (.*?)`", told) == [
        "deploy web ref='a;b'",
        "cutover web ref='a;b' start=dns",
        "migrate-database db",
    ]


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_the_playbook_keeps_text_as_text_and_publishes_only_what_was_public(
    tmp_path, tmp_path_factory, stack
):
    folder, base = tmp_path / "ops", tmp_path_factory.mktemp("host") / "apps"
    write(folder, STACK)
    sshd = await stack.enter_async_context(open_sshd(tmp_path / "sshd"))
    stack.enter_context(stopping_afterwards(base))
    # Another loopback address stands for the public one.
    settings = set_up(folder, base, public_address="127.0.0.2", **sshd.variables())
    ports, password = settings["ports"], "0123456789abcdef"
    job = base / "apps/slack.1/current"
    (job / "it's {{ here }}").mkdir(parents=True)
    (job / ".secrets").write_text(f"APP_SLACK_BOT_TOKEN=secret\nAPP_API_3_PASSWORD={password}\n")
    pages = base / "apps/site.1/current/public"
    (pages / "empty").mkdir(parents=True)
    (pages / "index.html").write_text("home")
    (pages / ".secrets").write_text("hidden")

    played = subprocess.run(  # noqa: ASYNC221
        [Path(sys.executable).with_name("ansible-playbook"), "site.yml"],
        cwd=folder / "ansible",
        env={**os.environ, "APP_API_3_PASSWORD": password, "ANSIBLE_HOME": str(tmp_path)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert played.returncode == 0, played.stdout + played.stderr

    def run(*argv):
        return subprocess.run(argv, capture_output=True, text=True, check=True).stdout

    run(base / "bin/control", "check")
    (entry,) = (base / "etc/cron").read_text().splitlines()[1:]
    command = entry.removeprefix(f"*/5 * * * * {sshd.user} ").removesuffix(" | logger -t slack")
    env = json.loads(run("sh", "-c", command))
    expected = {
        "ODD": ODD,
        "no": "0755",
        "APP_SLACK_BOT_TOKEN": "plain",
        "BOT_TOKEN": "secret",
        "DB_USER": ODD_DATABASE.user,
        "BOX": str(ports["box"]),
    }
    assert {name: env[name] for name in expected} == expected
    who = run(program("psql", "postgres"), "-XAt", env["DB"], "-c", "SELECT user, current_catalog")
    assert who == f"{ODD_DATABASE.user}|{ODD_DATABASE.database_name}\n"

    def get(domain, path="/"):
        url = f"http://127.0.0.2:{settings['http_port']}{path}"
        try:
            with urlopen(Request(url, headers={"Host": domain})) as answer:
                return answer.read().decode()
        except HTTPError as error:
            return error.code

    await eventually(lambda: get("WWW.example.com:80") == "home")
    await eventually(lambda: all(get("www.example.com", "/empty/") == 404 for _ in range(2)))
    assert get("www.example.com", "/%2Esecrets") == 404
    assert get("unknown.example.org") == 503
    proxy = (base / "etc/haproxy.cfg").read_text()
    assert proxy.count("127.0.0.2") == 1 and "admin.example.org" not in proxy
    # The gap report names one Host header for every health check.
    assert re.findall("hdr Host (.*)", proxy) == ["127.0.0.1"]
    for port in ports.values():
        with socket.socket() as client:
            assert client.connect_ex(("127.0.0.2", port)) != 0
