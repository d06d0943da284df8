"""`reduce` visits every row once, and gives the same bits on any number of cores."""

import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import downslope
from downslope import threads
from downslope.fitting import blas
from downslope.glm.data import Data
from downslope.glm.matrix import Matrix
from tests.loss_oracles import outcomes


@pytest.mark.parametrize("rows", [1, 2047, 2049, 100_003, 300_000])
def test_a_pass_visits_every_row_once_and_in_order(rows):
    data = Data(Matrix((np.zeros((rows, 3)),)), np.arange(float(rows)))
    assert np.array_equal(np.concatenate(data.blocks.reduce(lambda block: [block.y])), data.y)
    assert np.array_equal(data.blocks.fill(np.empty(rows), lambda block: block.y), data.y)


def test_a_long_pass_uses_several_threads(monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: 2)
    data = Data(Matrix((np.zeros((300_000, 3)),)), np.zeros(300_000))
    assert len(data.blocks.reduce(lambda _: {threading.get_ident()}, set.union)) == 2


def test_an_error_on_another_thread_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: 2)
    data = Data(Matrix((np.zeros((300_000, 3)),)), np.zeros(300_000))
    with pytest.raises(ZeroDivisionError):
        data.blocks.reduce(lambda block: 1 / (block.span.stop - data.rows))


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_a_reply_is_the_same_for_any_number_of_cores(monkeypatch, loss):
    x, y = outcomes(loss, 250_000, 4)
    replies = set()
    for cores in (1, 2, 5):
        monkeypatch.setattr(threads, "usable_cores", lambda cores=cores: cores)
        result = downslope.fit(x, y, loss=loss, covariance="HC0", max_steps=3)
        replies.add(result.model_dump_json())
    assert len(replies) == 1


def blas_threads_around_overlapping_fits():
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    first, second = blas.on_one_thread(), blas.on_one_thread()
    with threadpool_limits(2):
        first.__enter__()
        second.__enter__()
        during = blas_threads()
        first.__exit__(None, None, None)
        second.__exit__(None, None, None)
        return during, blas_threads()


def test_overlapping_fits_give_blas_its_threads_back():
    """It needs a process of its own, in which no server has limited BLAS."""
    name = "blas_threads_around_overlapping_fits"
    script = f"from tests.glm.test_data import {name}; print({name}())"
    root = Path(__file__).parents[2]
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True)
    assert printed.strip() == "({1}, {2})"
