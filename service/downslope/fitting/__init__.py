"""From a validated request to its reply. The service, Python and the command line all call this.

Start at fit.py. It opens the data (sources.py), states the problem (regression.py), plans each run
(planning.py) and reports the optimum (optimum_report.py) and the runs (run_report.py, advice.py).
model.py and scoring.py keep the fitted model and apply it to new rows.
"""
