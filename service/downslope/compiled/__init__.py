"""The optional engine, in which Numba compiles the solvers' own rules and losses."""
