"""A real PostgreSQL server of the tests' own. With `--postgres`, every store is a database on it."""

import atexit
import os
import shutil
import socket
import subprocess
from functools import cache
from itertools import count
from pathlib import Path
from tempfile import mkdtemp

from storage.database import connect_to_server
from storage.location import Location

CHOSEN = "THREADWRIGHT_TESTS_ON_POSTGRES"  # set by the option, and so passed on to pytest's workers


def is_chosen():
    return CHOSEN in os.environ


def programs():
    """Debian keeps them off the PATH."""
    on_path = [Path(found).resolve()] if (found := shutil.which("initdb")) else []
    return next((it.parent for it in (*on_path, *Path("/usr/lib/postgresql").glob("*/bin/initdb"))), None)


class Server:
    def __init__(self, *, durable=False):
        self._folder = Path(mkdtemp(prefix="threadwright-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(self._folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self._options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync={durable} -c max_connections=200"
        self._numbers = count(1)
        self._run("initdb", "--auth=trust", "--username=tests", "--encoding=UTF8", "--no-locale", "--no-sync")
        self.start()
        self.execute("CREATE DATABASE migrated")
        connect_to_server(Location(self._folder, self.url_of("migrated"))).close()

    def start(self):
        self._run("pg_ctl", "start", "--wait", f"--log={self._folder}/log", f"--options={self._options}")

    def crash(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def restart_as_standby(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=fast")
        (self._folder / "data/standby.signal").touch()
        self.start()

    def promote(self):
        self._run("pg_ctl", "promote", "--wait")

    def close(self):
        if (self._folder / "data/postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self._folder)

    def new_database(self, template="migrated"):
        """Returns its URL. The template `template0` gives an empty one."""
        self.execute(f"CREATE DATABASE {(name := f'store{next(self._numbers)}')} TEMPLATE {template}")
        return self.url_of(name)

    @property
    def log(self):
        return (self._folder / "log").read_text(errors="replace")

    def url_of(self, database):
        return f"postgresql://tests@127.0.0.1:{self.port}/{database}"

    def execute(self, statement, url=None):
        import psycopg

        with psycopg.connect(url or self.url_of("postgres"), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def _run(self, program, *arguments):
        command = [programs() / program, f"--pgdata={self._folder}/data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, capture_output=True)


@cache
def shared_server():
    atexit.register((server := Server()).close)
    return server


@cache
def store_in(state_dir):
    """Where the store of this state folder is, on the database that the tests are run on."""
    return Location(state_dir, shared_server().new_database() if is_chosen() else "")


def storage_settings(state_dir):
    return {"storage": {"url": url}} if (url := store_in(state_dir).url) else {}
