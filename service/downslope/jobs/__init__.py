"""Durable jobs on DBOS.

DBOS is one to a process, so it runs only in workers. The API reaches the queue through the `ledger`, which is a plain
client of the database, and gets a worker of its own as a `companion` process.
"""
