"""What the service keeps on disk: immutable files, written atomically under a quota.

disk    the data directory, its quota, and writes that are whole or absent
tables  uploaded tables
jobs    the requests, checkpoints and results of jobs
shares  how much of the quota, the queue or the event streams one API key may take
"""
