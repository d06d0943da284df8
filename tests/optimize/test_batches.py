from collections import Counter

import numpy as np
import pytest

from downslope.optimize.batches import Batching, BatchStream
from tests.oracles import noisy_plane

X, Y = noisy_plane(10, 1)


@pytest.fixture
def rows_of(fit):
    def run(**optimizer):
        optimizer = {"method": "minibatch", "batch_size": 4, "learning_rate": 0.01} | optimizer
        return fit(dataset={"x": X, "y": Y}, optimizer=optimizer, history={"include": ["rows"]})[
            "history"
        ]["rows"]

    return run


def test_each_epoch_is_a_new_permutation_with_a_short_last_batch(rows_of):
    batches = rows_of(epochs=20)[:-1]
    epochs = [tuple(np.concatenate(batches[start : start + 3])) for start in range(0, 60, 3)]
    assert [len(batch) for batch in batches] == [4, 4, 2] * 20
    assert all(sorted(epoch) == list(range(10)) for epoch in epochs)
    assert len(set(epochs)) == 20


def test_the_seed_alone_decides_the_order(rows_of):
    assert (
        rows_of(max_steps=9, seed=1)
        == rows_of(max_steps=900, seed=1, method="adam")[:10]
        != rows_of(max_steps=9)
    )


def test_permutations_are_uniform():
    counts = Counter(
        map(tuple, BatchStream(Batching(4, 1)).take(4 * 24_000).reshape(-1, 4).tolist())
    )
    assert len(counts) == 24
    assert 880 < min(counts.values()) <= max(counts.values()) < 1120


def test_a_row_order_is_cut_into_batches_and_wraps(rows_of):
    assert rows_of(row_order=[5, 5, 1, 2, 9, 0]) == [[5, 5, 1, 2], [9, 0], [5, 5, 1, 2]]


def test_a_runs_own_rows_replay_it(rows_of):
    batches = rows_of(max_steps=7)[:-1]
    assert rows_of(row_order=np.concatenate(batches))[:-1] == batches


def test_without_shuffling_the_rows_come_in_order(rows_of):
    assert rows_of(shuffle=False, max_steps=4) == [
        [0, 1, 2, 3],
        [4, 5, 6, 7],
        [8, 9],
        [0, 1, 2, 3],
        [4, 5, 6, 7],
    ]


@pytest.mark.parametrize("given", [{}, {"shuffle": False}, {"order": np.array([3, 3, 1, 0, 9])}])
def test_skipping_gives_the_batches_that_taking_does(given):
    batching = Batching(10, 4, **given)
    whole, stream = BatchStream(batching).take(100), BatchStream(batching)
    for step in (0, 2, 5, 6, 12, 14, 51, 99):
        stream.skip_to(step)
        assert stream.take(1).tolist() == whole[step : step + 1].tolist()
