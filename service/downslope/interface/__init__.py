"""Downslope from Python.

`local.py` and `client.py` hold the calls, which `calls.py` turns into requests. `results.py` and
`models.py` hold what comes back.
"""
