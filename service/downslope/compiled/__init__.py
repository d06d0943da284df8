"""The optional engine, in which Numba compiles the same rules and families that numpy runs."""
