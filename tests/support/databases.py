"""A service that has only a database, and schemas to fill it with."""

import json

import pytest

from tests.support.site import propose
from tests.support.world import OLGA, team

SHOP = (
    "CREATE TABLE users AS SELECT n AS id FROM generate_series(1, 30) n",
    "ALTER TABLE users ADD PRIMARY KEY (id)",
    "CREATE SCHEMA old",
    "CREATE TABLE old.\"Odd; 'name'\" (id int REFERENCES users)",
    "INSERT INTO old.\"Odd; 'name'\" VALUES (1), (2)",
)

# Many of these definitions are printed differently once PostgreSQL has parsed them again.
EVERYTHING = r"""
CREATE SCHEMA "Odd one"; CREATE EXTENSION citext; CREATE EXTENSION btree_gist;
CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE TYPE pair AS (a int, b text);
CREATE TYPE span AS RANGE (subtype = float8);
CREATE DOMAIN size AS varchar(5) DEFAULT 's' CHECK (VALUE IN ('s', 'm'));
CREATE COLLATION plain FROM "C";
CREATE TABLE users (
    id serial PRIMARY KEY, name citext UNIQUE, gone int,
    state varchar(9) NOT NULL DEFAULT 'new' CONSTRAINT known CHECK (state IN ('new', 'old')),
    age int CHECK (age BETWEEN 0 AND 200 AND age <> 13),
    is_new bool GENERATED ALWAYS AS (state IN ('new', 'newer')) STORED
) WITH (fillfactor = 70);
ALTER TABLE users DROP gone;
COMMENT ON COLUMN users.age IS 'In years';
INSERT INTO users (name, age) VALUES ('Ana', 30), ('Zoë', NULL);
CREATE INDEX fresh ON users (lower(name), age DESC) INCLUDE (id) WHERE state IN ('new', 'old');
CREATE STATISTICS related ON age, state FROM users;
CREATE TABLE "Odd one"."50% 'off' :objects \" (
    id int GENERATED ALWAYS AS IDENTITY, owner int REFERENCES users, hash text COLLATE plain,
    f float8, r real, n numeric, t timestamptz, d date, i interval, b bytea, m money, j json,
    jb jsonb, x xml, p point, a int[], e mood, c pair, s size, sp span, v tsvector, rc regclass,
    EXCLUDE USING gist (owner WITH =, sp WITH &&)
);
INSERT INTO "Odd one"."50% 'off' :objects \" VALUES (
    DEFAULT, 1, E'a\n\\.\nCOMMIT;', 0.1::float8 + 0.2, 'NaN', 1.50, '2020-02-03 04:05:06.7+02',
    '2020-02-03', '-1 day 2 hours', '\x00ff', 1.5, '{"b": 1,  "a": 2}', '[1]', '<a>b</a>', '(1,2)',
    '[0:1]={1,NULL}', 'ok', (1, 'x'), 'm', '[1,2)', 'a b', 'users'
);
CREATE TABLE log (n int PRIMARY KEY, owner int REFERENCES users CHECK (owner > 0))
    PARTITION BY RANGE (n);
CREATE TABLE log_a PARTITION OF log FOR VALUES FROM (0) TO (10);
CREATE TABLE log_b PARTITION OF log DEFAULT;
CREATE TABLE remarks (n int REFERENCES log);
INSERT INTO log VALUES (1, 1), (11, 2);
CREATE TABLE parent (a int); CREATE TABLE child (b int) INHERITS (parent);
ALTER TABLE parent ADD c int; INSERT INTO child VALUES (1, 2, 3), (1, 2, 3);
CREATE UNLOGGED TABLE no_columns (); INSERT INTO no_columns DEFAULT VALUES;
CREATE SEQUENCE countdown INCREMENT -2; SELECT nextval('countdown');
CREATE VIEW named AS SELECT name::text FROM users WHERE state IN ('new', 'old') UNION SELECT 'x';
CREATE MATERIALIZED VIEW ages AS SELECT sum(age) FROM users;
CREATE MATERIALIZED VIEW later AS SELECT 1 WITH NO DATA;
CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE FUNCTION is_known(s varchar, n int = 1) RETURNS bool RETURN s IN ('new', 'old');
CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int);
CREATE OPERATOR === (function = int4eq, leftarg = int, rightarg = int);
CREATE TEXT SEARCH CONFIGURATION words (COPY = english);
CREATE TRIGGER touched BEFORE UPDATE ON users FOR EACH ROW WHEN (NEW.state IN ('new', 'old'))
    EXECUTE FUNCTION touch();
CREATE TRIGGER touched BEFORE UPDATE ON log FOR EACH ROW EXECUTE FUNCTION touch();
CREATE RULE spare AS ON DELETE TO users WHERE OLD.state IN ('a', 'b') DO INSTEAD NOTHING;
CREATE POLICY own ON users USING (state IN ('new', 'old'));
SELECT lo_from_bytea(7000, repeat('ab', 600000)::bytea), lo_create(7001);
"""


@pytest.fixture
def serve(make_world, postgres, tmp_path):
    async def make(name, keys='backups = "dumps"', source=None, user="app"):
        (tmp_path / ".env").write_text(f"URL={postgres.url(name, user)}\n")
        if source:
            (tmp_path / "old.url").write_text(f"\ufeff{postgres.url(source)}\r\n")
            keys += '\nsource_file = "old.url"'
        return await make_world(f"""{team(top="verify_waits = []")}
[targets.network]
kind = "service"
environment = "prod"
[targets.network.database]
url_from = "URL"
programs = "{postgres.programs}"
{keys}
""")

    return make


async def ran(world, action, state="verified"):
    ended = await propose(world, f"{action} network")
    assert ended.state == state, (ended.note, ended.receipt.error)
    return ended


async def backup_evidence(world):
    await world.ok(OLGA, "health")
    return " ".join(each.subject.evidence[0] for each in await world.findings())


def rewrite(record, **fields):
    record.write_text(json.dumps(json.loads(record.read_text()) | fields))
