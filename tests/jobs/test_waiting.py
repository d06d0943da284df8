"""The end of a wait is never lost, whenever it comes."""

import asyncio
import threading

import pytest

from downslope.api.jobs.async_service import AsyncJobs
from downslope.api.workspace import Workspace
from downslope.settings import Settings


@pytest.mark.parametrize("turns", range(5))
def test_a_call_can_be_cancelled_just_as_the_database_answers(tmp_path, turns):
    jobs = AsyncJobs(Workspace(Settings(data_dir=tmp_path, embedded_worker=False)))
    may_answer = threading.Event()

    async def cancel_after_the_answer():
        call = asyncio.create_task(jobs.call(may_answer.wait))
        await asyncio.sleep(0)
        may_answer.set()
        jobs._threads.shutdown()  # The answer is now on its way to the event loop.
        for _ in range(turns):
            await asyncio.sleep(0)
        was_waiting = call.cancel()
        await asyncio.wait([call])
        assert call.cancelled() == was_waiting

    asyncio.run(cancel_after_the_answer())
