"""What a client can do with jobs. Every method blocks, on the database or on the disk."""

import hashlib
import hmac
import re
import secrets
import time
from contextlib import suppress
from dataclasses import replace
from typing import Literal

import orjson

from downslope.api.jobs.queue import Queue
from downslope.api.jobs.records import Record, Ticket
from downslope.api.store.disk import checksum
from downslope.api.store.jobs import JobStore
from downslope.api.workspace import Workspace
from downslope.errors import DownslopeError, InvalidInputError, NotFoundError, UnavailableError
from downslope.fitting.context import Context
from downslope.fitting.validation import check
from downslope.schemas.decoding import decode
from downslope.schemas.requests import CompareRequest, FitOrCompareRequest
from downslope.wording import quoted

CANONICAL_BYTES = 2**20


class JobService:
    """Submits, finds and cancels jobs.

    A submission is three calls, `reserve`, `prepare` and `accept`, so that the one which computes
    can run on another thread than the two which wait for the database. An `owner` stands for an
    API key, and is None in a service without keys.
    """

    def __init__(self, workspace: Workspace) -> None:
        self.store = JobStore(workspace.tables)
        self.queue = Queue(workspace.settings, self.store)

    def reserve(self, idempotency_key: str | None, owner: str | None) -> tuple[str, Record | None]:
        """Return the id for a submission, and the job that the same idempotency key made before."""
        id = secrets.token_hex(16)
        if idempotency_key is not None:
            # The secret keeps the id from being guessed, even where the key can be.
            message = orjson.dumps([owner, idempotency_key])
            id = hmac.new(self.store.secret(), message, "sha256").hexdigest()[:32]
            if earlier := self.queue.find(id):
                return id, earlier
        self.queue.check_room(owner)  # Checked this early, no large body is stored in vain.
        return id, None

    def prepare(self, id: str, body: bytearray, context: Context) -> Ticket:
        """Validate a request and put it on disk, with the stored tables that it uses."""
        request = decode(body, FitOrCompareRequest).root
        check(request, replace(context, direct=False))
        table_id = getattr(request.dataset, "id", None)
        rows_id = getattr(request.predict, "id", None)
        stem = self.store.add(id, body, table_id, context.owner, rows_id)
        kind: Literal["fit", "compare"] = "fit"
        if isinstance(request, CompareRequest):
            kind = "compare"
        return Ticket(stem, kind, digest(body), time.time_ns(), checksum=checksum(body))

    def accept(self, id: str, owner: str | None, ticket: Ticket) -> Record:
        """Queue a prepared job and return it, or the job that took the same id meanwhile.

        If the database fails here, the job may or may not be queued. Its files then stay, and
        `upkeep` removes them later if it was not.
        """
        refusal: DownslopeError = _not_found(id)
        try:
            self.queue.enqueue(id, owner, ticket)
        except UnavailableError as error:
            if error.code not in ("queue_full", "share_used_up"):
                raise
            refusal = error
        record = self.queue.settle_files(id, ticket.stem)
        if record is None:
            raise refusal
        check_same_request(record, ticket.digest)
        return record

    def get(self, id: str, owner: str | None) -> Record:
        """Return a job. Another owner's job looks like one that does not exist."""
        if re.fullmatch("[0-9a-f]{32}", id):
            record = self.queue.find(id)
            if record and record.owner == owner:
                return record
        raise _not_found(id)

    def cancel(self, record: Record) -> Record:
        """Cancel a job unless it has ended, and return it as it is then."""
        if record.ending is None:
            self.queue.cancel(record.id)
            self.queue.drop_checkpoints_if_over(record)
        return self.get(record.id, record.owner)


def digest(body: bytes | bytearray) -> str:
    """Return a hash of a JSON body. Up to `CANONICAL_BYTES`, it ignores spacing and key order."""
    if len(body) <= CANONICAL_BYTES:
        with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
            body = orjson.dumps(orjson.loads(body), option=orjson.OPT_SORT_KEYS)
    return hashlib.sha256(body).hexdigest()


def check_same_request(record: Record, body_digest: str) -> None:
    """Raise unless the job was made from a body with this digest."""
    if record.ticket.digest != body_digest:
        raise InvalidInputError(
            "This Idempotency-Key was first sent with a different body. "
            "Use a new key for a new request.",
            code="idempotency_key_reused",
        )


def _not_found(id: str) -> NotFoundError:
    return NotFoundError(
        f"There is no job with the id {quoted(id)}. It may have expired or been deleted; "
        "post it to /v1/jobs again."
    )
