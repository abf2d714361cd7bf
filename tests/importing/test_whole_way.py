"""From a Render blueprint to a restored database, with the real programs and the real CLI."""

import json
import re
import subprocess

import aiohttp
import pytest

from tests.support.imported import search_path, set_up, stopping_afterwards
from tests.support.load import steady_load
from tests.support.processes import ME, cli, eventually
from tests.support.programs import program
from tests.support.repository import Repository
from tests.support.sshd import open_sshd

GREETING = "{{ 7 * 7 }} {% raw %} 100% $PORT `id` 'single' \"double\" \\n\nsecond line"
TOKEN, PASSWORD = "it's a $ecret {{ token }}", "4f9c1d7e22b84a6f90d3"
BLUEPRINT = f"""
services:
  - type: web
    name: shop
    runtime: python
    rootDir: web
    buildCommand: cp VERSION built
    preDeployCommand: psql "$DATABASE_URL" -v ON_ERROR_STOP=1 -f schema.sql
    startCommand: python app.py --port $PORT
    healthCheckPath: /healthz
    envVars:
      - fromGroup: common
      - key: DATABASE_URL
        fromDatabase: {{name: shop-db, property: connectionString}}
  - type: worker
    name: mailer
    runtime: node
    startCommand: redis-cli -u "$REDIS_URL" set shop "$SHOP" && sleep 3600
    envVars:
      - key: REDIS_URL
        fromService: {{type: keyvalue, name: cache, property: connectionString}}
      - key: SHOP
        fromService: {{type: web, name: shop, property: hostport}}
  - type: keyvalue
    name: cache
    ipAllowList: []
databases:
  - name: shop-db
envVarGroups:
  - name: common
    envVars:
      - key: GREETING
        value: {json.dumps(GREETING)}
      - key: TOKEN
        generateValue: true
"""
# It dies at once when it is told to stop, so only draining can save a slow request.
APP = """
import json, os, sys, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

version = open("built").read()

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(0.5 if self.path == "/slow" else 0)
        self.send_response(200)
        body = json.dumps(dict(os.environ)) if self.path == "/env" else version
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Handler).serve_forever()
"""
SCHEMA = """
CREATE TABLE IF NOT EXISTS orders (id serial PRIMARY KEY, item text);
INSERT INTO orders (item) VALUES ('from a pre-deploy');
"""


def output(*argv):
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout.strip()


def fill_in(folder, database_port):
    """Do what the gap report asks about secrets and roles."""
    env = (folder / "driftgate.env.example").read_text()
    env = env.replace("# APP_SHOP_DB_PASSWORD=''", f"APP_SHOP_DB_PASSWORD='{PASSWORD}'")
    env = env.replace("# APP_COMMON_TOKEN=''", f"APP_COMMON_TOKEN={json.dumps(TOKEN)}")
    (folder / ".env").write_text(re.sub(r":\d+/", f":{database_port}/", env))
    config = (folder / "driftgate.toml").read_text()
    config = config.replace("break_glass = []", f'break_glass = ["{ME}"]')
    config = config.replace("self_approval = false", "self_approval = true")
    (folder / "driftgate.toml").write_text(config)


@pytest.mark.slow
@pytest.mark.timeout(1800)
async def test_a_blueprint_is_imported_deployed_under_load_backed_up_and_restored(
    tmp_path, tmp_path_factory, stack
):
    # A socket's path can't be long.
    folder, base = tmp_path / "ops", tmp_path_factory.mktemp("host") / "apps"
    folder.mkdir()
    repository, printed = Repository(tmp_path / "repository"), []
    code = {"web/app.py": APP, "web/schema.sql": SCHEMA, "web/VERSION": "one"}
    repository.commit({"render.yaml": BLUEPRINT, **code}, "Open the shop")

    async def driftgate(*words, code=0):
        ran = await cli(folder, *words, "--json", env={"PATH": search_path()})
        assert ran.code == code, ran.out + ran.err
        printed.append(ran.out + ran.err)
        return ran.json

    async def carry_out(*words):
        proposal = (await driftgate("run", *words))["proposal"]
        if proposal["state"] == "pending":
            proposal = (await driftgate("approve", str(proposal["id"])))["proposal"]
        assert proposal["state"] == "verified", proposal

    source = ("--host", "127.0.0.1", "--repository", str(tmp_path / "repository"))
    await driftgate("import", "render", str(tmp_path / "repository/render.yaml"), *source)
    sshd = await stack.enter_async_context(open_sshd(tmp_path / "sshd"))
    stack.enter_context(stopping_afterwards(base))
    settings = set_up(folder, base, **sshd.variables())
    ports, site = settings["ports"], f"http://127.0.0.1:{settings['http_port']}"
    fill_in(folder, ports["shop-db"])

    (proposal,) = (await driftgate("scan", "server", code=3))["proposals"]
    assert (await driftgate("approve", str(proposal["id"])))["proposal"]["state"] == "verified"

    await carry_out("deploy", "shop", "ref=HEAD")
    await carry_out("deploy", "mailer", "ref=HEAD")
    async with aiohttp.request("GET", f"{site}/env") as answer:
        env = json.loads(await answer.read())
    assert (env["GREETING"], env["TOKEN"]) == (GREETING, TOKEN)
    redis = (program("redis-cli", "services"), "-h", "127.0.0.1", "-p", str(ports["cache"]))
    assert await eventually(lambda: output(*redis, "get", "shop")) == f"127.0.0.1:{ports['shop']}"

    repository.commit({"web/VERSION": "two"}, "Release two")
    with steady_load(site, paths=("/", "/slow", "/slow")) as load:
        await carry_out("deploy", "shop", "ref=HEAD")
        load.wait_for(20)
    assert load.failures == []
    assert set(load.answers) == {"one", "two"}

    def sql(statement):
        return output(program("psql", "postgres"), "-XqAt", env["DATABASE_URL"], "-c", statement)

    orders = sql("TABLE orders ORDER BY id")
    assert orders == "1|from a pre-deploy\n2|from a pre-deploy"
    await carry_out("backup", "shop-db")
    await carry_out("verify-backup", "shop-db")
    sql("DELETE FROM orders WHERE id = 1; UPDATE orders SET item = 'damaged'")

    restore = (await driftgate("run", "restore", "shop-db"))["proposal"]
    assert (restore["state"], restore["tier"]) == ("pending", "break_glass")
    glass = ("break-glass", str(restore["id"]), "--reason", "lost orders", "--confirm", "shop-db")
    assert (await driftgate(*glass))["proposal"]["state"] == "verified"
    assert sql("TABLE orders ORDER BY id") == orders

    (server,) = (await driftgate("scan", "server"))["targets"]
    assert (server["result"], server["unchecked"]) == ("clean", [])
    assert not any(secret in text for secret in (PASSWORD, TOKEN) for text in printed)
