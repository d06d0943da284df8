"""Jobs: fits and comparisons that run in the background and survive restarts.

A job is a workflow of DBOS, a library that keeps a durable queue in SQLite or PostgreSQL. The
database holds only the job's state. Its request and its result are files, kept by `store.jobs`.

In every process:
    records          what the database holds about a job
    queue            reading and changing those records
    database         creating the database, and keeping secrets out of what DBOS logs

In an API process, which is only a client of the database:
    service          submitting, finding and cancelling jobs
    async_service    the same for the event loop, and waiting for a job to change
    replies          a job as JSON and as server-sent events
    embedded_worker  starting a worker beside the API, since a process can run DBOS only once

In a worker process:
    worker           starting DBOS, and draining before a stop
    workflow         the attempts at one job
    upkeep           taking over from lost workers, and removing what has expired

In the child process that a worker starts for each attempt:
    child            running the fit, and reporting its progress to the worker
    preload          what is imported once for all children
    checkpoints      saving the fit's state, so that the next attempt can go on from it
    results          storing the result; the API also uses it to draw and to predict
"""
