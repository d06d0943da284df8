"""Downslope from Python: the same calls in this process or over HTTP, and results that show themselves."""
