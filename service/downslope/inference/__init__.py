"""What can be said about an optimum: its errors, tests, influence and cross-validation. The definitions are
statsmodels'. The solvers know nothing of this package, and it knows nothing of requests."""
