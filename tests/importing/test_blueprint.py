import pytest
import yaml

from driftgate_bot.importing.blueprint import read_blueprint
from driftgate_bot.importing.document import LARGEST_FILE
from driftgate_bot.importing.fields import LONGEST_LIST
from driftgate_bot.importing.model import Database, Disk, KeyValue, Link, Plain, Property, Secret
from driftgate_bot.importing.model import ResourceKind as Kind
from driftgate_bot.importing.resources import MOST_RESOURCES
from driftgate_core.errors import Refusal

SECRET = "Zq8vN3kTw6Lp"
SHOP = """\
services:
  - &node
    type: web
    name: api
    env: Node
    rootDir: ./api/
    buildCommand: |
      npm ci
      npm run build
    preDeployCommand: npm run migrate
    startCommand: npm start
    healthCheckPath: /up
    domains: [Shop.test]
    numInstances: 2
    disk: {name: files, mountPath: /data, sizeGB: 5}
    envVars:
      - {key: MODE, value: own}
      - fromGroup: shared
      - {key: TOKEN, generateValue: true}
      - {key: STRIPE, sync: false}
      - {key: DATABASE_URL, fromDatabase: {name: db, property: connectionString}}
      - {key: REDIS, fromService: {type: redis, name: cache, property: hostport}}
  - <<: *node
    type: cron
    name: job
    schedule: "0  3 * * *"
    envVars:
      - {key: TOKEN, fromService: {type: web, name: api, envVarKey: TOKEN}}
      - {key: API, fromService: {type: web, name: api, property: host}}
  - {type: keyvalue, name: cache, maxmemoryPolicy: noeviction}
databases:
  - {name: db, databaseName: shop, user: ana, postgresMajorVersion: 16}
envVarGroups:
  - name: shared
    envVars:
      - {key: MODE, value: shared}
      - {key: CITY, value: Zürich}
"""


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "render.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_blueprint(path)

    return read


def web(*lines):
    return "services:\n- type: web\n  name: api\n  runtime: node\n" + "".join(
        f"  {line}\n" for line in lines
    )


def subjects(stack, category=None):
    return {gap.subject for gap in stack.gaps if category in (None, gap.category)}


def test_a_blueprint_is_read_with_its_groups_and_links(read):
    stack = read(SHOP)

    api, job = stack.services
    assert api.variables == {
        "MODE": Plain("own"),
        "CITY": Plain("Zürich"),
        "TOKEN": Secret("api", "TOKEN", generated=True),
        "STRIPE": Secret("api", "STRIPE"),
        "DATABASE_URL": Link(Kind.DATABASE, "db", Property.CONNECTION_STRING),
        "REDIS": Link(Kind.KEY_VALUE, "cache", Property.HOST_PORT),
    }
    assert job.variables == {
        "TOKEN": api.variables["TOKEN"],
        "API": Link(Kind.SERVICE, "api", Property.HOST),
    }
    assert (api.runtime, api.root_dir, api.domains) == ("node", "api", ("shop.test",))
    assert (api.instances, api.disk) == (2, Disk("files", "/data", 5))
    assert (job.build_command, job.schedule) == ("npm ci\nnpm run build", "0 3 * * *")
    assert stack.databases == (Database("db", "shop", "ana", "16"),)
    assert stack.key_values == (KeyValue("cache", "noeviction"),)
    assert stack.gaps == ()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(read, encoding):
    assert read(f"---\n{SHOP}---\n".replace("\n", "\r\n").encode(encoding)) == read(SHOP)


@pytest.mark.parametrize(
    "typed", ["3.10", "no", "0755", "1e3", "22:22", "2024-01-01", "1_000", "="]
)
def test_a_value_stays_as_it_was_typed(read, typed):
    stack = read(web("envVars:", "- key: ON", f"  value: {typed}"))
    assert stack.services[0].variables == {"ON": Plain(typed)}


def _mappings(content):
    if isinstance(content, dict):
        yield content
        content = list(content.values())
    if isinstance(content, list):
        for item in content:
            yield from _mappings(item)


def test_an_unknown_key_at_any_depth_is_a_gap_without_its_value(read):
    content = yaml.safe_load(SHOP)
    content["projects"] = [{"name": "p", "environments": [{"name": "e"}]}]
    content["ungrouped"] = {"services": [{"type": "web", "name": "i", "image": {"url": "x"}}]}
    mappings = list(_mappings(content))
    for number, mapping in enumerate(mappings):
        mapping[f"extra{number}"] = "its-value"

    stack = read(yaml.safe_dump(content))

    reported = {subject.rpartition(".")[2] for subject in subjects(stack, "unsupported")}
    assert reported == {key for mapping in mappings for key in mapping if "extra" in key}
    assert "its-value" not in repr(stack)


def test_what_cannot_be_resolved_is_reported(read):
    stack = read(
        web(
            "schedule: '* * * * *'",
            "scaling: {minInstances: 3, maxInstances: 9}",
            "ipAllowList: [{source: 10.0.0.0/8}]",
            "startCommand: serve --host $RENDER_EXTERNAL_HOSTNAME",
            "envVars:",
            "- fromGroup: elsewhere",
            "- {key: A, fromDatabase: {name: gone, property: host}}",
            "- {key: B, fromService: {type: web, name: api, envVarKey: B}}",
            "- {key: C, fromService: {type: web, name: api, property: password}}",
            "- {key: D, value: 'https://api.onrender.com', previewValue: x}",
            "- {key: a.b, value: x}",
            "- {key: E}",
        )
        + "- {type: workflow, name: flow}\n- {type: cron, name: job, schedule: 61 * * * *}\n"
        + "envVarGroups: [{name: idle}]"
    )

    (api,) = stack.services
    assert (api.instances, api.restricted) == (3, True)
    assert [api.variables[key] for key in "ABCE"] == [Secret("api", key) for key in "ABCE"]
    actions = ("A", "B", "C", "D", "fromGroup.elsewhere", "startCommand")
    assert subjects(stack, "action") == {f"api.{key}" for key in actions}
    assert subjects(stack, "assumption") == {"api.E"}
    assert subjects(stack, "unsupported") == {
        *("api.schedule", "api.scaling", "api.scaling.maxInstances", "api.ipAllowList"),
        *("api.D.previewValue", "api.a.b", "flow.type", "job.schedule", "idle"),
    }


def test_only_a_schedule_that_cron_can_read_is_kept(read):
    good = ["*/5 0-6,22 1 jan,Feb MON-FRI", "5-59/10 * * * 7"]
    bad = ["0 0 L * *", "0 0 LW * *", "0 0 * * 1#2", "0 0 * * 5L", "5/10 * * * *"]
    jobs = [{"type": "cron", "name": each, "schedule": each} for each in good + bad]
    stack = read(yaml.safe_dump({"services": jobs}))
    assert [job.schedule for job in stack.services] == good
    assert subjects(stack, "unsupported") == {f"{each}.schedule" for each in bad}


def test_a_site_may_be_published_from_beside_its_root(read):
    (site,) = read(web("rootDir: a", "staticPublishPath: ../b").replace("node", "static")).services
    assert (site.root_dir, site.publish_path) == ("a", "../b")


def test_an_allow_list_that_keeps_a_database_closed_is_no_gap(read):
    stack = read(
        "services: [{type: keyvalue, name: cache, ipAllowList: []}]\n"
        "databases: [{name: a, ipAllowList: []}, {name: b, ipAllowList: [{source: 0.0.0.0/0}]}]"
    )
    assert subjects(stack) == {"b.ipAllowList"}


def test_a_link_stays_in_its_own_environment(read):
    link = {"key": "URL", "fromDatabase": {"name": "db", "property": "host"}}
    service = {"type": "pserv", "name": "api", "runtime": "go", "envVars": [link]}
    environments = [
        {"name": name, "services": [service], "databases": [{"name": "db"}]}
        for name in ("production", "staging")
    ]
    stack = read(yaml.safe_dump({"projects": [{"name": "shop", "environments": environments}]}))
    links = {each.name: each.variables["URL"].name for each in stack.services}
    assert links == {"api": "db", "api-staging": "db-staging"}
    assert {"api-staging", "db-staging"} <= subjects(stack, "assumption")


def test_a_group_and_a_service_of_one_name_keep_their_own_secrets(read):
    variable = "{key: TOKEN, generateValue: true}"
    api, other = read(
        web(f"envVars: [{variable}]")
        + "- {type: worker, name: other, runtime: go, envVars: [{fromGroup: api}]}\n"
        + f"envVarGroups: [{{name: api, envVars: [{variable}]}}]"
    ).services
    assert api.variables["TOKEN"] != other.variables["TOKEN"]


@pytest.mark.parametrize(
    "lines",
    [
        [f"envVars: [{{key: DB_PASSWORD, value: {SECRET}}}]"],
        [f"envVars: [{{key: NOTE, value: {SECRET}, sync: false}}]"],
        [f"envVars: [{{key: NOTE, value: {SECRET}{SECRET}}}]"],
        [f"envVars: [{{key: URL, value: 'postgres://ana:{SECRET}@db/shop'}}]"],
        [f"envVars: [{{key: NOTE={SECRET}}}]"],
        [f"envVars: [{{key: API_KEY, value: {SECRET}}}, {{key: COPY, value: a-{SECRET}}}]"],
        [f"envVars: [{{key: API_KEY, value: {SECRET}}}]", f"startCommand: ./run {SECRET}"],
        [f"buildCommand: NPM_TOKEN={SECRET} npm ci"],
        [f"preDeployCommand: ./migrate --password '{SECRET}'"],
        [f"startCommand: curl https://ping.test/{SECRET}{SECRET}"],
        [f"repo: https://{SECRET}@git.test/shop.git"],
        [f"repo: ssh://git:{SECRET}@git.test/shop.git"],
        [f"repo: https://git.test/shop.git?private={SECRET}"],
        [f"healthCheckPath: /up?token={SECRET}"],
    ],
)
def test_a_secret_is_reported_and_never_kept(read, lines):
    stack = read(web(*lines))
    assert SECRET not in repr(stack)
    assert stack.gaps


def test_a_command_with_a_secret_becomes_one_and_others_are_kept(read):
    build = f"git checkout {'3f9a' * 10} && login --token $TOKEN postgres"
    (api,) = read(
        web(
            f"buildCommand: {build}",
            f"startCommand: serve --token={SECRET}",
            "envVars: [{key: DB_PASSWORD, value: postgres}]",
        )
    ).services
    assert (api.build_command, api.start_command) == (build, 'eval "$START_COMMAND"')
    assert api.variables == {key: Secret("api", key) for key in ("DB_PASSWORD", "START_COMMAND")}


ALIASES = "a0: &a0 [x, x, x, x]\n" + "".join(
    f"a{level + 1}: &a{level + 1} [{', '.join([f'*a{level}'] * 9)}]\n" for level in range(20)
)
REFUSED = {
    "no service or database": "",
    "must be a mapping": "- a",
    "services must be a list": "services: {name: api}",
    "services[0] has no name": "services: [{type: web}]",
    "line 5 repeats the key of line 3": web("name: other"),
    "more than one service named api": web() + "- {type: web, name: api}",
    "valid YAML at line 5": web(f"password: *{SECRET}"),
    "line 5 has a YAML tag": web(f"password: !{SECRET}"),
    "not tabs": "services:\n\t- type: web",
    "no-break spaces": web("plan:\xa0free", "region: ohio"),
    "Remove the lines": f"```yaml\n{web()}```",
    "several YAML documents": f"{web()}---\n{web()}",
    "isn't UTF-8": web("x: é").encode("latin-1"),
    "api.numInstances must be a whole number": web(f"numInstances: {SECRET}"),
    "api.startCommand must be text": web("startCommand: [a, b]"),
    "no text can hold": web(r'startCommand: "\0"'),
    "inside the repository": web("rootDir: a/../.."),
    "staticPublishPath must be a folder inside": web(
        "rootDir: a", "staticPublishPath: ../.."
    ).replace("node", "static"),
    "absolute path": web("disk: {mountPath: data}"),
    "names like": web("domains: ['a; b']"),
    "aliases add more": ALIASES,
    "nest it too deeply": "a: &a [*a]",
    "levels deep": "- " * 500_000,
    "larger than 1 MB": "#" * (LARGEST_FILE + 1),
    "more than 1,000 entries": web(f"domains: [{'a,' * (LONGEST_LIST + 1)}]"),
    "more than 500 resources": yaml.safe_dump(
        {"databases": [{"name": number} for number in range(MOST_RESOURCES + 1)]}
    ),
}


@pytest.mark.parametrize("told", REFUSED)
def test_bad_input_is_refused_without_quoting_it(read, told):
    with pytest.raises(Refusal) as raised:
        read(REFUSED[told])
    assert told in str(raised.value)
    assert SECRET not in str(raised.value)
