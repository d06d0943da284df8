"""The optimizers, in numpy alone. They know nothing of a model but its `Objective`.

An `Algorithm` (algorithms.py) is an update rule (rules.py) or a direction (directions.py), with the
`Theory` of how to set it (theory.py). A `Plan` (plan.py) is one run with every choice made.
`descend` (driver.py) gives each plan to the fastest of the engines that can take its steps. A
`Monitor` (monitor.py) follows those steps, ends the run and keeps its history (history.py).
"""
