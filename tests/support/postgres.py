"""A real PostgreSQL on loopback, which asks for a password."""

import itertools
import subprocess
from contextlib import contextmanager
from urllib.parse import quote

from tests.support.processes import free_port
from tests.support.programs import program
from tests.support.unprivileged import account

PASSWORD = "p@ss/w0rd:SECRET"


class Postgres:
    def __init__(self, folder, durable):
        self.port, self._numbers = free_port(), itertools.count(1)
        self.programs = program("psql", "postgres").parent
        self._folder, self._durable, self._up = folder, durable, False
        _, self._prefix = account(folder)

    def tool(self, name, *args):
        argv = [*self._prefix, self.programs / name, "-D", self._folder / "data", *args]
        subprocess.run(argv, check=True, capture_output=True)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' {'' if self._durable else '-F'}"
        self.tool("pg_ctl", "start", "-o", options, "-l", self._folder / "log")
        self._up = True

    def stop(self):
        """As a crash does: it must recover from its log when it is started again."""
        if self._up:
            self.tool("pg_ctl", "stop", "-m", "immediate")
        self._up = False

    def url(self, name, user="app"):
        return f"postgresql://{user}:{quote(PASSWORD, '')}@127.0.0.1:{self.port}/{name}"

    def sql(self, name, *statements, user="app"):
        commands = [f"--command={each}" for each in statements]
        argv = [self.programs / "psql", "-XqAt", "--set=ON_ERROR_STOP=1", self.url(name, user)]
        done = subprocess.run([*argv, *commands], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def create(self, *statements):
        """A new database, owned by an account that is no superuser. Returns its name."""
        name = f"db{next(self._numbers)}"
        self.sql("postgres", f"CREATE DATABASE {name}")
        if statements:
            self.sql(name, *statements)
        return name


@contextmanager
def open_postgres(folder, durable=False):
    postgres = Postgres(folder, durable)
    (folder / "password").write_text(PASSWORD)
    made = ["--no-sync", "-U", "admin", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale"]
    postgres.tool("initdb", *made, f"--pwfile={folder / 'password'}")
    postgres.start()
    try:
        role = f"CREATE ROLE app LOGIN CREATEDB PASSWORD '{PASSWORD}'"
        postgres.sql("postgres", role, user="admin")
        yield postgres
    finally:
        postgres.stop()
