"""What can be said about an optimum: its errors, tests, influence and cross-validation.

The definitions are those of statsmodels. Every function here takes a `Problem` or its data, and
knows nothing of requests. NaN marks a figure that is not defined.
"""
