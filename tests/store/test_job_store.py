import errno
import os

import pytest

from downslope.api.store.jobs import JobStore
from downslope.api.store.tables import TableStore
from downslope.errors import ConflictError, NotFoundError, StorageFullError
from downslope.settings import Settings
from downslope.tables.records import table_from_records

ID = "a" * 32


@pytest.fixture
def tables(tmp_path):
    return TableStore(Settings(data_dir=tmp_path, storage_quota_bytes=10**7))


@pytest.mark.parametrize("links", [True, False])
def test_a_job_keeps_its_table_with_or_without_hard_links(tables, monkeypatch, links):
    def refuse(source, target):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not links:
        monkeypatch.setattr(os, "link", refuse)
    store, table_id = (
        JobStore(tables),
        tables.add(table_from_records([{"x": 1}, {"x": 2}], ""), "ann", {}).id,
    )
    size = tables.disk.used_bytes()
    with pytest.raises(NotFoundError):
        store.add(ID, b"", table_id, "bob")
    stem = store.add(ID, b"{}", table_id, "ann")
    assert tables.disk.used_bytes() == 2 + size * (1 if links else 2)
    tables.delete(table_id, "ann")
    assert store.table(stem, table_id).numbers.tolist() == [[1], [2]]
    store.delete(stem)
    assert tables.disk.used_bytes() == 0


def test_a_result_that_comes_after_the_deletion_is_not_kept(tables):
    store = JobStore(tables)
    store.delete(stem := store.add(ID, b"{}", None, None))
    with pytest.raises(ConflictError):
        store.add_result(stem, 1, b"{}", b"{}")
    assert tables.disk.used_bytes() == 0


def test_among_many_files_only_negligible_writes_go_uncounted(tables, tmp_path, monkeypatch):
    store, counts, count = JobStore(tables), [], tables.disk.used_bytes
    store.prepare()
    for name in range(300):
        (tmp_path / f"jobs/{name}").write_bytes(b"x")
    monkeypatch.setattr(tables.disk, "used_bytes", lambda: counts.append(1) or count())
    for _ in range(5):
        store.add(ID, b"{}", None, None)
    assert len(counts) == 1
    store.add(ID, bytes(10**7 - 311), None, None)
    with pytest.raises(StorageFullError):
        store.add(ID, b"{}", None, None)
