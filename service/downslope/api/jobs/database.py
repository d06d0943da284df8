"""The job database: SQLite in the data directory, or the PostgreSQL that the settings name."""

import logging
import re
import sqlite3
import time
from contextlib import closing
from urllib.parse import quote

import dbos
from filelock import FileLock
from sqlalchemy import URL, make_url
from sqlalchemy.exc import SQLAlchemyError

from downslope.api.store.jobs import JobStore
from downslope.errors import UnavailableError
from downslope.settings import Settings

DATABASE_ERRORS = (SQLAlchemyError, dbos.error.DBOSException, sqlite3.Error, OSError)

_POSTGRES_DEFAULTS = {"connect_timeout": "5", "keepalives_idle": "10", "tcp_user_timeout": "20000"}
"""With these options, a server that has vanished is noticed in seconds and not in minutes."""
_QUIET_SECONDS = 60

_passwords: set[str] = set()
"""Every spelling of the database's password that could appear in a message."""
_quiet_until: dict[tuple[str, int], float] = {}
"""When each line of DBOS's source may next log a warning."""


def open_database(settings: Settings, store: JobStore) -> str:
    """Create or migrate the database, and return its URL."""
    store.prepare()
    if settings.database_url:
        url = make_url(settings.database_url.get_secret_value())
        url = url.set(drivername="postgresql", query=_POSTGRES_DEFAULTS | dict(url.query))
    elif sqlite3.sqlite_version_info < (3, 35):  # DBOS needs RETURNING.
        raise UnavailableError(
            f"Jobs need SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}. Trying "
            "again will not help: run Downslope on a Python with a newer SQLite, or set "
            "DOWNSLOPE_DATABASE_URL to a PostgreSQL.",
            code="sqlite_too_old",
        )
    else:
        path = store.sqlite.resolve()
        url = URL.create("sqlite", database=str(path))
        # With a write-ahead log, readers never wait. Switching to it fails if another process is
        # doing the same, hence the lock.
        with FileLock(path.with_suffix(".lock")), closing(sqlite3.connect(path, 30)) as connection:
            connection.execute("PRAGMA journal_mode=WAL")
    for password in filter(None, (url.password, *url.normalized_query.get("password", ()))):
        _passwords.update((password, quote(password, safe=""), quote(password, safe=" +")))
    address = url.render_as_string(hide_password=False)
    dbos.DBOS.migrate(address)
    return address


def describe_failure(error: Exception) -> str:
    """Return one line for the log that says why the database cannot be used."""
    return f"{type(error).__name__}: {_redact(str(error))}"


def _redact(message: str) -> str:
    """Remove passwords, most of each job's id, and the later lines, which quote stored values."""
    for password in _passwords:
        message = message.replace(password, "***")
    return re.sub(r"\b([0-9a-f]{8})[0-9a-f]{24}\b", r"\1…", message.partition("\n")[0])


def _filter_dbos_log(record: logging.LogRecord) -> bool:
    """Redact a message of DBOS, and return whether it is worth logging."""
    if record.levelno == logging.WARNING:
        # In an outage, each of its threads repeats the same warning every second.
        place = (record.pathname, record.lineno)
        now = time.monotonic()
        if now < _quiet_until.get(place, now):
            return False
        _quiet_until[place] = now + _QUIET_SECONDS
    record.msg = _redact(record.getMessage())
    if record.exc_info:
        record.msg += f" {type(record.exc_info[1]).__name__}"
    record.args = record.exc_info = None
    # DBOS reports each job that is cancelled, deleted or taken over as a fault.
    expected = "WorkflowCancelledError|NonExistentWorkflowError|no longer owned by this execution"
    return not re.search(expected, record.msg)


logging.getLogger("dbos").addFilter(_filter_dbos_log)
