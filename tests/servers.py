"""Live services on loopback: in a thread for quick tests, or as a real process."""

import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
import uvicorn

from downslope.api.delivery import Connection


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=30.0):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still not true after {seconds} s")
        time.sleep(0.01)
    return value


def connect(port):
    return httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)


def raw_post(client, body, declared=None, path="/v1/fit", key=None):
    """An open socket that has sent this body, which may be shorter than it has declared."""
    connection = socket.create_connection((client.base_url.host, client.base_url.port), timeout=30)
    head = (
        b"POST %b HTTP/1.1\r\nHost: localhost\r\n"
        b"Content-Type: application/json\r\nContent-Length: %d\r\n"
    )
    authorization = b"Authorization: Bearer %b\r\n" % key.encode() if key else b""
    connection.sendall(
        head % (path.encode(), declared or len(body)) + authorization + b"\r\n" + body
    )
    return connection


@contextmanager
def in_thread(app):
    """Yields a client of the app."""
    config = uvicorn.Config(
        app, port=free_port(), http=Connection, log_config=None, access_log=False
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        wait_until(lambda: server.started or not thread.is_alive())
        with connect(server.config.port) as client:
            yield client
    finally:
        server.should_exit = True
        thread.join(30)


@dataclass
class Running:
    process: subprocess.Popen
    client: httpx.Client


def environment(**settings):
    """The environment for a process with exactly these settings."""
    dropped = (
        "DOWNSLOPE_",
        "PYTHONDONTWRITEBYTECODE",
    )  # Or each of hundreds of processes would compile the package.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    return inherited | {f"DOWNSLOPE_{name.upper()}": str(value) for name, value in settings.items()}


@contextmanager
def in_process(
    *arguments, command=("-m", "downslope", "serve"), log=subprocess.DEVNULL, **settings
):
    """Runs `downslope serve` with these arguments and settings. Give it a `data_dir`."""
    port = free_port()
    line = [sys.executable, *command, "--port", str(port), *arguments]
    with (
        subprocess.Popen(line, env=environment(**settings), stderr=log) as process,
        connect(port) as client,
    ):

        def answers():
            if process.poll() is not None:
                raise RuntimeError(f"the server ended with status {process.returncode}")
            try:
                return client.get("/healthz")
            except httpx.TransportError:
                return None

        try:
            wait_until(answers, 60)
            yield Running(process, client)
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()
