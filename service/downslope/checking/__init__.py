"""Checking that a user's training loop takes the steps of the optimizer that it is meant to be.

The user sends a *trajectory*: the loop's parameters before its first step and after each one.

1. judging.py validates the request, and describes the stated optimizer as a `Loop`.
2. replay.py takes each step again from the user's own previous position. It gives the step's error
   and a *tolerance*, which is the error that rounding (precision.py) could explain.
3. ending.py decides whether a short trajectory had a reason to end.
4. If a step is wrong, mistakes.py changes the `Loop` as each known mistake would, and replays that.
5. verdict.py writes the reply, and picture.py draws it.
"""
