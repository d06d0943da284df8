"""The worker process that a service starts for itself."""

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
    """Runs `downslope worker`, and starts it again if it dies. The worker ends with the service."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._supervisor: threading.Thread | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._stopping = threading.Event()

    def start(self) -> None:
        """Start the worker, unless it has been started or the settings ask for none."""
        with self._lock:
            if self._settings.embedded_worker and not self._supervisor:
                self._supervisor = threading.Thread(target=self._supervise, daemon=True)
                self._supervisor.start()

    def drain(self) -> None:
        """Tell the worker to finish, without waiting for it."""
        self._stopping.set()
        if self._process:
            self._process.terminate()

    def stop(self) -> None:
        """Tell the worker to finish, and wait until it has. It can then be started again."""
        with self._lock:
            self.drain()
        if self._supervisor:
            self._supervisor.join()
        self._supervisor = None
        self._stopping.clear()

    def _supervise(self) -> None:
        command = [sys.executable, "-P", "-m", "downslope", "worker", "--attached"]
        while True:
            status = None
            with suppress(OSError):
                with self._lock:
                    if self._stopping.is_set():
                        return
                    # The worker stops when this pipe closes, as it does if this process is killed.
                    self._process = subprocess.Popen(
                        command, stdin=subprocess.PIPE, env=self._environment()
                    )
                with self._process:
                    status = self._process.wait()
            if self._stopping.wait(RESTART_SECONDS):
                return
            logger.error("The worker ended with the status %s, and is started again.", status)

    def _environment(self) -> dict[str, str]:
        """Return the variables that give a worker this service's settings and import path."""
        variables = {
            name: value
            for name, value in os.environ.items()
            if not name.upper().startswith("DOWNSLOPE_")
        }
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        only_for_http = {"api_keys", "cors_origins"}
        settings = self._settings.model_dump(exclude=only_for_http, exclude_none=True)
        for name, value in settings.items():
            if isinstance(value, SecretStr):
                value = value.get_secret_value()
            variables[f"DOWNSLOPE_{name.upper()}"] = str(value)
        return variables
