import pytest

from downslope.schemas import encoding


@pytest.mark.parametrize("numbers", [1, 7, 100])
def test_a_reply_written_in_slices_is_the_same(fit, monkeypatch, numbers):
    request = {
        "dataset": {"synthetic": {"rows": 11, "features": 3}},
        "optimizers": [
            {"method": "minibatch", "batch_size": 4, "epochs": 9, "label": "a\0b"},
            {"max_steps": 5},
        ],
        "history": {"include": ["rows", "gradient"]},
    }
    whole = fit(**request)
    monkeypatch.setattr(encoding, "SLICE_NUMBERS", numbers)
    assert fit(**request) == whole
