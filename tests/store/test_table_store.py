import gzip
import os
import time
from pathlib import Path

import numpy as np
import pytest

from downslope.api.store import tables
from downslope.api.store.tables import TableStore
from downslope.errors import ConflictError, InvalidInputError, NotFoundError
from downslope.settings import Settings
from downslope.tables.records import table_from_records
from tests.tables.samples import choose, contents

TABLE = table_from_records(
    [{"x": -1, "g": "é\ud800", "y": 2}, {"x": None, "g": "b", "y": "oops"}], "/r"
)


@pytest.fixture
def store(tmp_path):
    return TableStore(Settings(data_dir=tmp_path))


def test_another_process_sees_the_same_table_read_only(store, tmp_path):
    id = store.add(TABLE, None, {"name": "a.csv"}).id
    other = TableStore(Settings(data_dir=tmp_path))
    table = other.open(id, None)
    assert table.columns == TABLE.columns
    assert other.get(id, None).metadata.about == {"name": "a.csv"}
    np.testing.assert_array_equal(table.numbers, TABLE.numbers)
    assert not table.numbers.flags.writeable
    assert table.numbers.flags.f_contiguous


def test_a_table_that_is_open_outlives_its_deletion(store):
    id = store.add(TABLE, None, {}).id
    table = store.open(id, None)
    store.delete(id, None)
    assert table.numbers[0, 0] == -1
    with pytest.raises(NotFoundError):
        store.open(id, None)


@pytest.mark.parametrize("stranger", ["bob", None])
def test_only_the_owner_can_open_or_delete(store, stranger):
    id = store.add(TABLE, "ann", {}).id
    for action in (store.open, store.delete):
        with pytest.raises(NotFoundError):
            action(id, stranger)
    assert store.open(id, "ann").rows == 2


@pytest.mark.parametrize("id", ["", "../tables/x", "0" * 32, "\0", "a" * 5000])
def test_an_id_is_never_a_path(store, id):
    with pytest.raises(NotFoundError):
        store.open(id, None)


def test_pages_hold_only_the_owners_tables(store):
    ids = sorted(store.add(TABLE, "ann", {}).id for _ in range(3))
    store.add(TABLE, "bob", {})
    assert [stored.id for stored in store.page("ann", None, 2)] == ids[:2]
    assert [stored.id for stored in store.page("ann", ids[1], 2)] == ids[2:]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda raw: raw[:8] + b"\3" + raw[9:], "format 3"),
        (lambda raw: raw[:-8], "damaged"),
        (lambda raw: b"", "damaged"),
    ],
)
def test_a_newer_or_damaged_file_is_not_misread(store, tmp_path, change, message):
    id = store.add(TABLE, None, {}).id
    path = tmp_path / "tables" / f"{id}.table"
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(ConflictError, match=message):
        store.open(id, None)
    store.delete(id, None)
    assert not path.exists()


def test_a_table_of_format_1_opens_whole(store, tmp_path):
    (tmp_path / "tables").mkdir(exist_ok=True)
    stored = gzip.decompress((Path(__file__).parent / "format_1.table.gz").read_bytes())
    (tmp_path / "tables" / f"{'a' * 32}.table").write_bytes(stored)
    table = store.open("a" * 32, None)
    assert contents(table) == {
        "date": [18292, 18293, 18321, 18322],
        "city": ["Lyon", "Lyon", "Nice", "Nice"],
        "share": [0.1, 0.2, 0.45, None],
        "odd": [1, None, 3, 4],
        "y": [1, 2, 4, 8],
    }
    selection = choose(table, "y", ["date", "city"])
    assert selection.encoding.encode([{"date": 43861, "city": "nice"}], "/p").tolist() == [
        [18292, 1]
    ]
    assert [note[:22] for note in selection.cautions] == [
        "Skipped 1 row of title",
        "Skipped as totals or n",
        'Column "date" is read ',
        'Column "city" spells a',
    ]
    with pytest.raises(InvalidInputError, match=r'row 2 \(line 4\) has "oops"'):
        choose(table, "y", ["odd"])


def test_any_changed_bit_is_found_and_only_a_readable_owner_protects_the_file(store, tmp_path):
    id = store.add(TABLE, "ann", {}).id
    path = tmp_path / "tables" / f"{id}.table"
    sound = path.read_bytes()
    for place in [*range(300), *range(len(sound) - 60, len(sound))]:
        path.write_bytes(sound)
        store.open(id, "ann")
        path.write_bytes(
            sound[:place] + bytes([sound[place] ^ 1 << place % 8]) + sound[place + 1 :]
        )
        with pytest.raises(ConflictError):
            store.open(id, "ann")
    assert [stored.id for stored in store.page("ann", None, 9)] == [id]
    with pytest.raises(NotFoundError):
        store.delete(id, "bob")
    path.write_bytes(path.with_stem(store.add(TABLE, "bob", {}).id).read_bytes())
    with pytest.raises(ConflictError, match="damaged"):
        store.open(id, "bob")
    store.delete(id, "ann")
    assert not path.exists()


def test_the_numbers_are_read_again_only_after_a_change(store, tmp_path, monkeypatch):
    id, passes, checksum = store.add(TABLE, None, {}).id, [], tables.checksum
    monkeypatch.setattr(
        tables, "checksum", lambda *parts: passes.append(len(parts) == 1) or checksum(*parts)
    )
    time.sleep(0.05)
    for _ in range(3):
        store.open(id, None)
        store.confirm(id)
    assert sum(passes) == 1
    path = tmp_path / "tables" / f"{id}.table"
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write(b"!")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # As `cp -p` would.
    time.sleep(0.05)
    with pytest.raises(ConflictError, match="damaged"):
        store.confirm(id)
