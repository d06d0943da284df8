"""A throwaway PostgreSQL cluster on loopback."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from tests.servers import free_port


def binaries():
    """The folder that holds initdb, or None. Debian keeps it off the PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return found and Path(found).resolve().parent


class Cluster:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.password = f"p@ss/{secrets.token_hex(8)}"
        self.user = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.

    def create(self):
        (self.folder / "password").write_text(self.password)
        for path in (self.folder, self.folder / "password") if self.user else ():
            shutil.chown(path, self.user)
        self._run(
            "initdb",
            "-D",
            "data",
            "-U",
            "downslope",
            "-A",
            "scram-sha-256",
            "--pwfile=password",
            "--no-sync",
        )

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-w", "-o", options)

    def stop(self):
        """As in a crash: with no checkpoint, and no goodbye to the clients."""
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate", "-w", check=False)

    def new_url(self):
        """Of a database that does not exist yet."""
        login = f"downslope:{quote(self.password, safe='')}"
        return f"postgresql://{login}@127.0.0.1:{self.port}/test_{secrets.token_hex(4)}"

    def _run(self, program, *arguments, check=True):
        command = [binaries() / program, *arguments]
        subprocess.run(
            command, cwd=self.folder, user=self.user, check=check, capture_output=True, timeout=120
        )


@contextmanager
def cluster():
    with tempfile.TemporaryDirectory(prefix="downslope-postgres-") as folder:
        running = Cluster(Path(folder))
        running.create()
        try:
            running.start()
            yield running
        finally:
            running.stop()
