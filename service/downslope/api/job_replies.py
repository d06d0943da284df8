"""A job as JSON, and as a stream of server-sent events."""

import time
from collections.abc import AsyncIterator
from dataclasses import asdict
from typing import Any

import orjson

from downslope.api.async_jobs import AsyncJobs
from downslope.errors import DownslopeError, UnavailableError
from downslope.jobs.records import Record, moment
from downslope.schemas.encoding import encode
from downslope.schemas.jobs import Job, JobProgress, JobSummary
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
    summary = summarize(record)
    if record.status != "succeeded":
        return encode(summary)

    def with_result() -> bytes:
        result: Any = orjson.Fragment(jobs.service.store.reply(*record.result))
        return encode(Job.model_construct(summary.model_fields_set | {"result"}, **dict(summary), result=result))

    return await jobs.call(with_result)


async def job_events(jobs: AsyncJobs, record: Record, seen: int) -> AsyncIterator[bytes]:
    """Each event is the whole state, so a client that resumes needs only the latest."""
    yield b"retry: 1000\n\n"
    written = time.monotonic()
    try:
        async for state in jobs.follow(record):
            if state.revision > seen or state.ending:
                name = state.status if state.ending else "progress"
                yield b"id: %d\nevent: %b\ndata: %b\n\n" % (state.revision, name.encode(), await job_json(jobs, state))
                seen, written = state.revision, time.monotonic()
            elif time.monotonic() - written > KEEP_ALIVE_SECONDS:
                yield b": waiting\n\n"
                written = time.monotonic()
    except UnavailableError:
        return  # The client reconnects.
    except DownslopeError as error:
        yield b"event: gone\ndata: %b\n\n" % encode(Problem.of(error))
