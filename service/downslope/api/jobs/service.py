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
from downslope.context import Context, Workspace
from downslope.errors import (
    ConflictError,
    DownslopeError,
    InvalidInputError,
    NotFoundError,
    UnavailableError,
)
from downslope.fitting.runs import check
from downslope.schemas.datasets import StoredData
from downslope.schemas.decoding import decode
from downslope.schemas.requests import CompareRequest, FitOrCompareRequest
from downslope.wording import quoted

CANONICAL_BYTES = 2**20
_ID = re.compile(r"[0-9a-f]{32}")


class JobService:
    """`owner` is opaque, and None in a service without keys. Another owner's job looks like no job."""

    def __init__(self, workspace: Workspace) -> None:
        self._settings = workspace.settings
        self.store = JobStore(workspace.tables)
        self.queue = Queue(self._settings, self.store)

    def reserve(self, key: str | None, owner: str | None) -> tuple[str, Record | None]:
        """The id for a submission, and the job that has it already. Even with a guessable key, nobody can guess it."""
        id, earlier = secrets.token_hex(16), None
        if key is not None:
            id = hmac.new(self.store.secret(), orjson.dumps([owner, key]), "sha256").hexdigest()[
                :32
            ]
            earlier = self.queue.find(id)
        if earlier is None:  # Asked early, so that no large body is stored in vain.
            self.queue.check_room(owner)
        return id, earlier

    def prepare(self, id: str, body: bytearray, context: Context) -> Ticket:
        """Validate a request and put it on disk. Needs no database."""
        request = decode(body, FitOrCompareRequest).root
        check(request, replace(context, direct=False))
        table_id = request.dataset.id if isinstance(request.dataset, StoredData) else None
        stem = self.store.add(
            id, body, table_id, context.owner, request.predict.id if request.predict else None
        )
        kind: Literal["fit", "compare"] = (
            "compare" if isinstance(request, CompareRequest) else "fit"
        )
        return Ticket(stem, kind, digest(body), time.time_ns(), checksum=checksum(body))

    def accept(self, id: str, owner: str | None, ticket: Ticket) -> Record:
        """If the database fails here, the job may or may not be queued, so its files are left for `upkeep` to judge."""
        refusal: DownslopeError = not_found(id)
        try:
            self.queue.enqueue(id, owner, ticket)
        except UnavailableError as error:
            if error.code not in ("queue_full", "share_used_up"):
                raise
            refusal = error
        record = self.queue.find(id)
        if record is not None and record.ticket.stem == ticket.stem:
            self.store.settle(ticket.stem)
            return record
        self.store.delete(ticket.stem)
        if record is not None:
            return repeated(record, ticket.digest)
        raise refusal

    def get(self, id: str, owner: str | None) -> Record:
        record = self.queue.find(id) if _ID.fullmatch(id) else None
        if record is None or record.owner != owner:
            raise not_found(id)
        return record

    def succeeded(self, id: str, owner: str | None) -> Record:
        record = self.get(id, owner)
        if record.status != "succeeded":
            remedy = "Post the request again." if record.ending else "Wait until it has succeeded."
            raise ConflictError(
                f"This job has the status {record.status}, and so no result. {remedy}",
                code="no_result",
            )
        return record

    def cancel(self, id: str, owner: str | None) -> Record:
        if (record := self.get(id, owner)).ending is None:
            self.queue.cancel(id)
            self.queue.tidy(record)
        return self.get(id, owner)

    def delete(self, id: str, owner: str | None) -> None:
        self.queue.delete(self.get(id, owner))


def digest(body: bytearray) -> str:
    """Spacing and the order of keys are ignored, except in a body so large that parsing it again would cost."""
    text: bytes | bytearray = body
    if len(body) <= CANONICAL_BYTES:
        with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
            text = orjson.dumps(orjson.loads(body), option=orjson.OPT_SORT_KEYS)
    return hashlib.sha256(text).hexdigest()


def repeated(record: Record, body_digest: str) -> Record:
    if record.ticket.digest != body_digest:
        raise InvalidInputError(
            "This Idempotency-Key was first sent with a different body. Use a new key for a new request.",
            code="idempotency_key_reused",
        )
    return record


def not_found(id: str) -> NotFoundError:
    return NotFoundError(
        f"There is no job with the id {quoted(id)}. It may have expired or been deleted; post it to /v1/jobs again."
    )
