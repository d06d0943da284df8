"""What the library and the command line write is fit for the console that gets it."""

import csv
import io
import json
import sys

import pytest

import downslope
from downslope.cli import main

TABLE = "größe,価格\n1,3\n2,5\n4,8\n5,12\n"


@pytest.mark.parametrize(
    ("encoding", "names"),
    [("ascii", ["R2", r"gr\xf6\xdfe"]), ("cp932", ["R2", "価格"]), ("cp1252", ["R²", "größe"])],
)
def test_a_report_is_printed_in_what_the_console_has(tmp_path, monkeypatch, encoding, names):
    path = tmp_path / "table.csv"
    path.write_text(TABLE, encoding="utf-8")
    result = downslope.fit(path, "価格", loss="huber", huber_delta=1)
    for show in (
        lambda: print(result, result.fitted_model(), sep="\n"),
        lambda: main(["fit", str(path), "--target=価格", "--loss=huber", "--huber-delta=1"]),
    ):
        console = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
        monkeypatch.setattr(sys, "stdout", console)
        show()
        text = console.buffer.getvalue().decode(encoding)
        assert all(name in text for name in names)
        headings, *rows = text.split("\n\n")[1].splitlines()
        assert {len(row) for row in rows} == {len(headings)}


def test_predict_escapes_the_control_characters_of_names(tmp_path, capsys):
    target = "y\x1b[2J\x9b\u202e\xa0€"
    feature = "t\x1b]0;\x07"
    rows = [{feature: f"{row}:10:00", target: row**2} for row in range(1, 6)]
    downslope.fit(rows, target).save(tmp_path / "model.json")
    new_rows = [{feature: cell} for cell in ("2:10:00", "900:10:00", "what\x1b", None)]
    (tmp_path / "new.json").write_text(json.dumps(new_rows))
    assert main(["predict", str(tmp_path / "model.json"), str(tmp_path / "new.json")]) == 0
    out, err = capsys.readouterr()
    assert not set(out + err) & set("\x1b\x07\x9b\u202e")
    assert next(csv.DictReader(io.StringIO(out)))["units"] == r"y\x1b[2J\x9b\u202e" + "\xa0€"
