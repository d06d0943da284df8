"""Holding a caller's own trajectory against the optimizer that it is said to follow."""
