"""A job as JSON, and as a stream of server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import asdict

from fastapi.sse import KEEPALIVE_COMMENT, format_sse_event

from downslope.api.async_jobs import AsyncJobs
from downslope.api.jobs.records import Record, moment
from downslope.errors import DownslopeError, UnavailableError
from downslope.schemas.encoding import encode
from downslope.schemas.jobs import JobProgress, JobSummary
from downslope.schemas.problems import Problem

KEEP_ALIVE_SECONDS = 15


def summarize(record: Record) -> JobSummary:
    summary = JobSummary(
        id=record.id,
        kind=record.ticket.kind,
        status=record.status,
        attempts=record.attempts,
        created_at=moment(record.ticket.accepted_ns),
        finished_at=moment(record.ending.finished_ns) if record.ending else None,
        progress=JobProgress(**asdict(record.progress)) if record.progress else None,
    )
    if failure := record.ending and record.ending.failure:
        summary.error = Problem.of(failure.error())
    return summary


async def job_json(jobs: AsyncJobs, record: Record) -> bytes:
    summary = encode(summarize(record))
    if record.status != "succeeded":
        return summary
    return await jobs.call(
        lambda: b'%b,"result":%b}' % (summary[:-1], jobs.service.store.reply(*record.result))
    )


async def job_events(jobs: AsyncJobs, record: Record, seen: int) -> AsyncIterator[bytes]:
    """Each event is the whole state, so a client that resumes needs only the latest."""
    yield format_sse_event(retry=1000)
    written = time.monotonic()
    try:
        async for state in jobs.follow(record):
            if state.revision > seen or state.ending:
                yield await asyncio.to_thread(
                    _event, state, await job_json(jobs, state)
                )  # A result can be 100 MB.
                seen, written = state.revision, time.monotonic()
            elif time.monotonic() - written > KEEP_ALIVE_SECONDS:
                yield KEEPALIVE_COMMENT
                written = time.monotonic()
    except UnavailableError:
        return  # The client reconnects.
    except DownslopeError as error:
        yield format_sse_event(event="gone", data_str=encode(Problem.of(error)).decode())


def _event(state: Record, job: bytes) -> bytes:
    name = state.status if state.ending else "progress"
    return format_sse_event(id=str(state.revision), event=name, data_str=job.decode())
