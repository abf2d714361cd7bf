"""A real PostgreSQL on loopback, which asks for a password."""

import itertools
import signal
import subprocess
from contextlib import contextmanager
from urllib.parse import quote

from tests.support.processes import free_port
from tests.support.programs import program
from tests.support.unprivileged import account

PASSWORD = "p@ss/w0rd:SECRET"
_FAST = ("-c", "fsync=off", "-c", "unix_socket_directories=", "-c", "listen_addresses=127.0.0.1")


class Postgres:
    def __init__(self, port):
        self.port, self._numbers = port, itertools.count(1)
        self.programs = program("psql", "postgres").parent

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
def open_postgres(folder):
    port, (_, prefix), data = free_port(), account(folder), folder / "data"
    (folder / "password").write_text(PASSWORD)
    made = ["--no-sync", "-U", "admin", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale"]
    initdb = [*prefix, program("initdb", "postgres"), *made, f"--pwfile={folder / 'password'}"]
    subprocess.run([*initdb, data], check=True, capture_output=True)
    argv = [*prefix, program("postgres", "postgres"), "-D", data, "-p", str(port), *_FAST]
    logs = ("-c", "log_min_messages=log", "-c", "log_checkpoints=off")
    with subprocess.Popen([*argv, *logs], stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any("ready to accept" in line for line in server.stderr)
            postgres = Postgres(port)
            role = f"CREATE ROLE app LOGIN CREATEDB PASSWORD '{PASSWORD}'"
            postgres.sql("postgres", role, user="admin")
            yield postgres
        finally:
            server.send_signal(signal.SIGINT)
