"""Ways to compute a plan's iterates. All give the same ones; `loop` is the plain one, and can run anything."""
