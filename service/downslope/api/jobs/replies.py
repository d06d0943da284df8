"""A job as JSON, and as a stream of server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import asdict

from fastapi.sse import KEEPALIVE_COMMENT, format_sse_event

from downslope.api.jobs.async_service import AsyncJobs
from downslope.api.jobs.records import Record, to_datetime
from downslope.errors import DownslopeError, UnavailableError
from downslope.schemas.encoding import encode
from downslope.schemas.jobs import JobProgress, JobSummary
from downslope.schemas.problems import Problem

KEEP_ALIVE_SECONDS = 15


def summarize(record: Record) -> JobSummary:
    """Return what a client is told about a job, but for its result."""
    summary = JobSummary(
        id=record.id,
        kind=record.ticket.kind,
        status=record.status,
        attempts=record.attempts,
        created_at=to_datetime(record.ticket.accepted_ns),
        finished_at=None,
        progress=None,
    )
    if record.progress:
        summary.progress = JobProgress(**asdict(record.progress))
    if record.ending:
        summary.finished_at = to_datetime(record.ending.finished_ns)
        if record.ending.failure:
            summary.error = Problem.of(record.ending.failure.error())
    return summary


async def job_json(jobs: AsyncJobs, record: Record) -> bytes:
    """Return the job as JSON. A stored result is spliced in without being parsed."""
    summary = encode(summarize(record))
    if record.status != "succeeded":
        return summary
    return await jobs.call(
        lambda: b'%b,"result":%b}' % (summary[:-1], jobs.store.reply(*record.result))
    )


async def job_events(jobs: AsyncJobs, record: Record, seen: int) -> AsyncIterator[bytes]:
    """Yield an event for each revision of the job after `seen`, until the job has ended.

    Each event holds the whole job, so a client that connects again needs only the latest.
    """
    yield format_sse_event(retry=1000)
    sent_at = time.monotonic()
    try:
        async for state in jobs.follow(record):
            if state.revision > seen or state.ending:
                seen = state.revision
                # A result can be 100 MB, which is too much to copy on the event loop.
                yield await asyncio.to_thread(_event, state, await job_json(jobs, state))
            elif time.monotonic() - sent_at > KEEP_ALIVE_SECONDS:
                yield KEEPALIVE_COMMENT
            else:
                continue
            sent_at = time.monotonic()
    except UnavailableError:
        return  # The client connects again.
    except DownslopeError as error:
        yield format_sse_event(event="gone", data_str=encode(Problem.of(error)).decode())


def _event(record: Record, job: bytes) -> bytes:
    name = record.status if record.ending else "progress"
    return format_sse_event(id=str(record.revision), event=name, data_str=job.decode())
