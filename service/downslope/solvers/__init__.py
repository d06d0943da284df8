"""The mathematics, in numpy and the standard library alone.

A `Design` is summarised in one pass (`summary`), which yields the `closed_form`, and the `objective` in the
`coordinates` that a run moves in. The `driver` then runs each `Plan` on the fastest of the `engines` that gives the
iterates of its stepper, which for most methods is one of the `rules`.
"""
