"""The endpoint that one would write in an afternoon, with FastAPI's parsing and a numpy loop."""

import sys

import numpy as np
import uvicorn
from fastapi import FastAPI, UploadFile
from pydantic import BaseModel

app = FastAPI()


class Dataset(BaseModel):
    x: list[list[float]]
    y: list[float]


class Optimizer(BaseModel):
    learning_rate: float
    max_steps: int


class Request(BaseModel):
    dataset: Dataset
    optimizer: Optimizer


@app.get("/healthz")
def healthz():
    return {}


@app.post("/v1/fit")
def fit(request: Request):
    y = np.array(request.dataset.y)
    matrix = np.column_stack([np.ones(len(y)), request.dataset.x])
    theta = np.zeros(matrix.shape[1])
    path, costs = [], []
    for _ in range(request.optimizer.max_steps + 1):
        residual = matrix @ theta - y
        path.append(theta.tolist())
        costs.append(float(residual @ residual) / (2 * len(y)))
        theta = theta - request.optimizer.learning_rate * (residual @ matrix) / len(y)
    return {"parameters": path[-1], "history": {"cost": costs, "parameters": path}}


@app.post("/v1/upload")
def upload(file: UploadFile):
    from benchmarks.tables import with_peers

    return with_peers(file.file)


if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[-1]), access_log=False)
