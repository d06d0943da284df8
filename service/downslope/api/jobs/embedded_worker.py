"""The worker process that belongs to a service. It is started again if it dies, and ends with the service."""

import logging
import os
import subprocess
import sys
import threading
from contextlib import suppress

from pydantic import SecretStr

from downslope.settings import Settings

logger = logging.getLogger("downslope")

RESTART_SECONDS = 1.0


class EmbeddedWorker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._keeper: threading.Thread | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._lock, self._stopping = threading.Lock(), threading.Event()

    def start(self) -> None:
        """Does nothing if it is started already, or if the settings ask for no worker."""
        with self._lock:
            if self._settings.embedded_worker and self._keeper is None:
                self._keeper = threading.Thread(
                    target=self._keep, name="downslope-worker", daemon=True
                )
                self._keeper.start()

    def drain(self) -> None:
        """Tell the worker to finish, without waiting for it."""
        self._stopping.set()
        if self._process is not None:
            self._process.terminate()

    def stop(self) -> None:
        with self._lock:
            self.drain()
        if self._keeper is not None:
            self._keeper.join()
        self._keeper = None
        self._stopping.clear()

    def _keep(self) -> None:
        while True:
            status = None
            with suppress(OSError):
                with self._lock:
                    if self._stopping.is_set():
                        return
                    self._process = self._launch()
                # The worker watches this pipe, which closes even when this process is killed.
                with self._process.stdin or self._process:
                    status = self._process.wait()
            if self._stopping.wait(RESTART_SECONDS):
                return
            logger.error("The worker ended with the status %s, and is started again.", status)

    def _launch(self) -> "subprocess.Popen[bytes]":
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.upper().startswith("DOWNSLOPE_")
        }
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "downslope", "worker", "--attached"],
            stdin=subprocess.PIPE,
            env=inherited
            | _environment(self._settings)
            | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )


def _environment(settings: Settings) -> dict[str, str]:
    """The variables that give a worker these settings. The lists, of keys and of origins, concern HTTP alone."""
    values = settings.model_dump(exclude_none=True)
    return {
        f"DOWNSLOPE_{name.upper()}": value.get_secret_value()
        if isinstance(value, SecretStr)
        else str(value)
        for name, value in values.items()
        if not isinstance(value, tuple)
    }
