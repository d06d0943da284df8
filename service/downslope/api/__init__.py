"""The server: the REST API, its jobs, its storage and the playground. Only it imports FastAPI.

Start at `app`, which puts the parts together. A request meets them in this order:

    origins, keys    which web pages and which API keys may call
    middleware       a proxy's headers, the log line and compression
    routes/          the endpoints, each a few lines that call the library
    gate             takes a route's work off the event loop
    bodies, uploads  receive a JSON body or a file, within limits of size and time
    admission        one request's turns, memory and time limit
    scheduler        which request computes next, and who may have memory
    delivery         sends the reply, and drops a client that does not read it
    problems         turns every error into an RFC 9457 problem

Beside that path:

    jobs/            fits that run in the background, on workers
    store/           the data directory, with its tables and the files of jobs
    metrics          the counters for Prometheus
    openapi          completes the document that FastAPI generates
    playground       serves the page in web/
"""
