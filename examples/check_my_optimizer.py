"""Compare an optimizer of your own with Downslope's, step by step.

Start the service, and run `python check_my_optimizer.py [URL]`.
"""

import sys

import httpx
import numpy as np

RATE, MOMENTUM, BATCH_SIZE = 0.05, 0.9, 8


def my_optimizer(x, y, batches):
    matrix = np.column_stack([np.ones(len(y)), x])
    theta, velocity = np.zeros((2, matrix.shape[1]))
    yield theta
    for rows in batches:
        gradient = (matrix[rows] @ theta - y[rows]) @ matrix[rows] / len(rows)
        velocity = MOMENTUM * velocity + RATE * gradient
        theta = theta - velocity
        yield theta


with httpx.Client(base_url=sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000") as client:
    data = client.post("/v1/synthetic", json={"rows": 100, "features": 3}).raise_for_status().json()
    batches = np.random.default_rng(0).integers(0, 100, (200, BATCH_SIZE))
    path = my_optimizer(np.array(data["x"]), np.array(data["y"]), batches)
    request = {
        "dataset": {"x": data["x"], "y": data["y"]},
        "optimizer": {
            "method": "momentum",
            "learning_rate": RATE,
            "momentum": MOMENTUM,
            "batches": batches.tolist(),
        },
        "trajectory": [theta.tolist() for theta in path],
    }
    verdict = client.post("/v1/check", json=request).raise_for_status().json()

if not verdict["matches"]:
    sys.exit(" ".join([verdict["message"], *(each["message"] for each in verdict["explanations"])]))
print(f"All {verdict['steps']} steps agree.")
