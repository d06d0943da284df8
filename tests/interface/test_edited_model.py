"""A model file that someone has edited either predicts, or is refused in words."""

import copy
import io
import json

import numpy as np
import pytest

import downslope
from downslope.features.new_tables import match_table
from downslope.fitting import scoring
from downslope.fitting.model import read_model
from downslope.interface.calls import read_here
from downslope.interface.models import KeptModel
from downslope.schemas.tables import ReadOptions

RANDOM = np.random.default_rng(0)
RECORDS = [
    {
        "size": RANDOM.uniform(1, 9),
        "kind": "ab"[row % 2],
        "day": f"{13 + row}/{1 + row % 12:02}/2020",
        "y": RANDOM.normal(),
    }
    for row in range(14)
]
NEW_ROWS = [
    {"size": 900, "kind": "a", "day": "25/03/90"},
    {"size": "1,5", "kind": "b", "day": "20200301"},
]
NEW_FILE = b'size,kind,day\n900,a,25/03/2090\n"1,5x",c,Jan-01\n2,b,25/03/20\n'
EDITS = {
    "number": [-1, 0, 7, 10**30, 1e300, -1e300, None],
    "text": ["", "(", "text", "date", "boolean", "serial", "dmy years_from_x", "log", "+", None],
}


def edits_of(part):
    """Yield every copy of a JSON value in which one place is changed or removed."""
    if isinstance(part, dict | list):
        yield type(part)()
        for key in part if isinstance(part, dict) else range(len(part))[:3]:
            shorter = copy.copy(part)
            del shorter[key]
            yield shorter
            for edit in edits_of(part[key]):
                changed = copy.copy(part)
                changed[key] = edit
                yield changed
        if part == []:
            yield from (["a"], [1], ["a", "b"])
    elif isinstance(part, bool):
        yield not part
    elif isinstance(part, int | float):
        yield from EDITS["number"]
    else:
        yield from EDITS["text"]


@pytest.mark.parametrize(
    "fields", [{"target": "y"}, {"formula": "y ~ log(size + 1) * kind + month(day)"}]
)
def test_no_edit_raises_a_raw_exception(tmp_path, fields):
    downslope.fit(RECORDS, method="normal_equation", **fields).save(tmp_path / "model.json")
    table = read_here(io.BytesIO(NEW_FILE), ReadOptions())
    uses = [
        lambda model: KeptModel(model).predict(NEW_ROWS[:1]),
        lambda model: KeptModel(model).predict(NEW_ROWS[1:]),
        lambda model: scoring.write_csv(
            model, match_table(table, model.encoding, ""), "", io.BytesIO()
        ),
    ]
    outcomes = set()
    for edited in edits_of(json.loads((tmp_path / "model.json").read_bytes())):
        for use in uses:
            try:
                use(read_model(json.dumps(edited).encode()))
                outcomes.add("predicted")
            except downslope.DownslopeError as error:
                outcomes.add(error.code)
    assert {"predicted", "damaged_file"} <= outcomes


def test_deep_nesting_is_refused(tmp_path):
    (tmp_path / "model.json").write_text('{"note":' + "[" * 100_000)
    with pytest.raises(downslope.DownslopeError) as caught:
        downslope.load(tmp_path / "model.json")
    assert caught.value.code == "damaged_file"
