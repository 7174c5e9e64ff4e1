"""One PgBouncer in transaction mode, in front of the tests' PostgreSQL server."""

import os
import shutil
import tempfile
from pathlib import Path

from .postgres import PASSWORD, USER
from .process import HOST, Server, free_port, listens, program

# With one connection to the server, every client meets what another left in its session.
SETTINGS = """
[databases]
* = host={host} port={behind}

[pgbouncer]
listen_addr = {host}
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
default_pool_size = 1
server_login_retry = 1
"""


class PgBouncer:
    """A running pooler. `database()` gives the URL of a new, empty database behind it."""

    def __init__(self, postgres):
        path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
        command = [program("pgbouncer", "pgbouncer", path), "settings"]
        self._postgres, self.port = postgres, free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="streamtally-pgbouncer-"))
        settings = SETTINGS.format(host=HOST, behind=postgres.port, port=self.port)
        (self.folder / "settings").write_text(settings)
        (self.folder / "users").write_text(f'"{USER}" "{PASSWORD}"\n')
        options = {"cwd": self.folder}
        if os.geteuid() == 0:  # It refuses to run as root.
            options["user"] = "nobody"
            for owned in (self.folder, *self.folder.iterdir()):
                shutil.chown(owned, "nobody")
        self._server = Server(command, self.folder / "log", lambda: listens(self.port), **options)

    def database(self):
        return self._postgres.database().replace(f":{self._postgres.port}/", f":{self.port}/")

    def frozen(self):
        return self._server.frozen()

    def close(self):
        self._server.kill()
        shutil.rmtree(self.folder)
