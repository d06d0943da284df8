"""Real API and worker processes over one data directory and one database."""

import subprocess
import sys
from contextlib import suppress

import httpx
import psutil

from tests.servers import connect, environment, free_port, wait_until


class Member:
    def __init__(self, arguments, variables, log, port=None):
        self.log, self.client = log, port and connect(port)
        with log.open("ab") as file:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "downslope", *arguments], env=variables, stderr=file
            )
        self._seen = {psutil.Process(self.process.pid)}

    def ready(self):
        def answers():
            assert self.process.poll() is None, self.log.read_text()
            if not self.client:
                return "takes up to" in self.log.read_text()
            with suppress(httpx.TransportError):
                return self.client.get("/healthz")

        wait_until(answers, 120)
        return self

    def family(self):
        """The live processes that this one has been seen to start, and itself."""
        for process in list(self._seen):
            with suppress(psutil.Error):
                self._seen.update(process.children(recursive=True))
        return [process for process in list(self._seen) if _is_alive(process)]

    def running(self, word):
        found = []
        for process in self.family():
            with suppress(psutil.Error):
                found += [process] * (word in " ".join(process.cmdline()))
        return found

    def fits(self):
        """Return the processes that run jobs, which have the fork server's command line."""
        forks, found = self.running("forkserver"), []
        for process in forks:
            with suppress(psutil.Error):
                found += [process] * (process.parent() in forks)
        return found

    def kill_all(self):
        """Kill as a power cut does. All are frozen first, so none can react to another's death."""
        family = self.family()
        for action in (psutil.Process.suspend, psutil.Process.kill):
            for process in family:
                with suppress(psutil.Error):
                    action(process)
        self.process.wait()


def _is_alive(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Fleet:
    def __init__(self, folder, **settings):
        self.folder, self.members = folder, []
        self.settings = {"data_dir": folder / "data", **settings}

    def api(self, *arguments, **settings):
        port = free_port()
        return self._start(["serve", "--port", str(port), *arguments], settings, port=port)

    def worker(self, *arguments, source=None, **settings):
        """`source` is a folder with another copy of the package."""
        return self._start(["worker", *arguments], settings, source=source)

    def logs(self):
        return "".join(member.log.read_text() for member in self.members)

    def close(self):
        for member in self.members:
            member.kill_all()
            if member.client:
                member.client.close()

    def _start(self, arguments, settings, port=None, source=None):
        # Killed processes leave their temporary files, so those go into the fleet's own folder.
        variables = environment(**self.settings | settings) | {"TMPDIR": str(self.folder)}
        variables |= {"PYTHONPATH": str(source)} if source else {}
        self.members.append(
            Member(arguments, variables, self.folder / f"{len(self.members)}.log", port)
        )
        return self.members[-1]
