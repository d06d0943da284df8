"""Durable jobs on DBOS.

DBOS is one to a process, so it runs only in workers. The API's `queue` is a plain client of the database, and its
`embedded_worker` is a process of its own.
"""
