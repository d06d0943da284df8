"""Thin endpoints over `fitting`, `store`, `plots` and `jobs`."""
