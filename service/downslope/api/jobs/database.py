"""Where the queue lives: SQLite in the data directory, or the PostgreSQL that the settings name."""

import logging
import re
import sqlite3
import time
from contextlib import closing
from urllib.parse import quote

from dbos import DBOS
from filelock import FileLock
from sqlalchemy import URL, make_url

from downslope.api.store.jobs import JobStore
from downslope.errors import UnavailableError
from downslope.settings import Settings

#: Unless the URL says otherwise, a server that has vanished is noticed in seconds and not in minutes.
_POSTGRES_DEFAULTS = {"connect_timeout": "5", "keepalives_idle": "10", "tcp_user_timeout": "20000"}
_QUIET_SECONDS = 60
_ID = re.compile(r"\b([0-9a-f]{8})[0-9a-f]{24}\b")


def open_database(settings: Settings, store: JobStore) -> str:
    """Create or migrate the database, and return its URL."""
    store.prepare()
    if settings.database_url is None:
        if sqlite3.sqlite_version_info < (3, 35):  # DBOS needs RETURNING.
            raise UnavailableError(
                f"Jobs need SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}. Trying again will not "
                "help: run Downslope on a Python with a newer SQLite, or set DOWNSLOPE_DATABASE_URL to a PostgreSQL.",
                code="sqlite_too_old",
            )
        path = store.sqlite.resolve()
        url = URL.create("sqlite", database=str(path))
        # Changing the journal mode does not wait for other connections. With this one, readers never wait either.
        with (
            FileLock(path.with_suffix(".lock")),
            closing(sqlite3.connect(path, timeout=30)) as connection,
        ):
            connection.execute("PRAGMA journal_mode=WAL")
    else:
        url = make_url(settings.database_url.get_secret_value())
        url = url.set(drivername="postgresql", query=_POSTGRES_DEFAULTS | dict(url.query))
    _discretion.learn(url)
    text = url.render_as_string(hide_password=False)
    DBOS.migrate(text)
    return text


class _Discretion(logging.Filter):
    """Cuts what DBOS logs down to one line without a password, a statement's values, or a usable job id.

    In an outage each of its threads complains every second, so a warning is not repeated for a while.
    """

    def __init__(self) -> None:
        super().__init__()
        self._passwords: frozenset[str] = frozenset()
        self._quiet_until: dict[tuple[str, int], float] = {}

    def learn(self, url: URL) -> None:
        given = filter(None, (url.password, *url.normalized_query.get("password", ())))
        self._passwords |= {
            form for text in given for form in (text, quote(text, safe=""), quote(text, safe=" +"))
        }

    def clean(self, text: str) -> str:
        for password in self._passwords:
            text = text.replace(password, "***")
        return _ID.sub(r"\1…", text.partition("\n")[0])

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno == logging.WARNING:
            place, now = (record.pathname, record.lineno), time.monotonic()
            if now < self._quiet_until.get(place, now):
                return False
            self._quiet_until[place] = now + _QUIET_SECONDS
        cause = type(record.exc_info[1]).__name__ if record.exc_info else ""
        record.msg, record.args, record.exc_info = (
            f"{self.clean(record.getMessage())} {cause}".strip(),
            None,
            None,
        )
        # DBOS reports each cancelled or deleted job as a fault.
        expected = cause in ("DBOSAwaitedWorkflowCancelledError", "DBOSNonExistentWorkflowError")
        return not expected and "no longer owned by this execution" not in record.msg


_discretion = _Discretion()
logging.getLogger("dbos").addFilter(_discretion)


def describe_failure(error: Exception) -> str:
    """Why the database cannot be used, fit for the log."""
    return f"{type(error).__name__}: {_discretion.clean(str(error))}"
