"""One PostgreSQL server, which asks for a password."""

import contextlib
import glob
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from .process import HOST, PATIENCE, Server, free_port, program

USER, PASSWORD = "tally", "staple-of-the-store"


class Postgres:
    """A running server. `database()` gives the URL of a new, empty database."""

    def __init__(self):
        # Debian keeps the server's programs off the PATH.
        path = os.pathsep.join([os.environ["PATH"], *glob.glob("/usr/lib/postgresql/*/bin")])
        initdb = program("initdb", "postgresql", path)
        self._program = Path(initdb).resolve().with_name("postgres")
        self.port, self._names = free_port(), itertools.count()
        # PostgreSQL refuses to run as root, and pytest's folders are closed to other users.
        self.folder = Path(tempfile.mkdtemp(prefix="streamtally-postgres-"))
        self._options = {"cwd": self.folder}
        (self.folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:
            self._options["user"] = "nobody"
            for owned in (self.folder, self.folder / "password"):
                shutil.chown(owned, "nobody")
        login = [f"--username={USER}", "--pwfile=password", "--auth=scram-sha-256"]
        command = [initdb, "--pgdata=data", "--no-sync", "--no-locale", "--encoding=UTF8", *login]
        subprocess.run(
            command, check=True, stdout=subprocess.DEVNULL, timeout=PATIENCE, **self._options
        )
        self.start()

    def start(self):
        """Starts the server, again after `stop`, with its port and data."""
        command = [self._program, "-D", "data", "-h", HOST, "-p", str(self.port), "-k", "", "-F"]
        self._server = Server(command, self.folder / "log", self._answers, **self._options)

    def stop(self, crash=False):
        self._server.stop(signal.SIGQUIT if crash else signal.SIGINT)

    @contextlib.contextmanager
    def stopped(self, crash=False):
        self.stop(crash)
        try:
            yield
        finally:
            self.start()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    def url(self, database="postgres", password=PASSWORD):
        return f"postgresql://{USER}:{password}@{HOST}:{self.port}/{database}"

    def database(self, encoding="UTF8"):
        name = f"state_{next(self._names)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}'")
        return self.url(name)

    def _answers(self):
        try:
            psycopg.connect(self.url(), connect_timeout=5).close()
        except psycopg.OperationalError:
            return False
        return True
