import errno
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from downslope.api.store.disk import Disk
from downslope.errors import StorageFullError, UnavailableError
from downslope.settings import Settings


@pytest.fixture
def disk(tmp_path):
    return Disk(Settings(data_dir=tmp_path / "new" / "data", storage_quota_bytes=100))


def files(disk):
    return {path.name: path.read_bytes() for path in disk.root.rglob("*") if path.is_file()}


def test_the_directory_is_made_on_first_use(disk):
    assert not disk.root.exists()
    disk.write(disk.root / "a" / "one", [b"ab", memoryview(b"cd")])
    assert files(disk) == {"one": b"abcd"}


def test_a_write_past_the_quota_leaves_nothing_and_a_delete_makes_room(disk):
    disk.write(disk.root / "one", [bytes(60)])
    with pytest.raises(StorageFullError, match="60 of 100 are in use"):
        disk.write(disk.root / "two", [bytes(41)])
    assert files(disk).keys() == {"one"}
    disk.delete(disk.root / "one")
    disk.write(disk.root / "two", [bytes(100)])
    assert files(disk).keys() == {"two"}


def test_writers_that_race_stay_under_the_quota(disk):
    with ThreadPoolExecutor(8) as pool:
        writes = [pool.submit(disk.write, disk.root / str(name), [bytes(30)]) for name in range(40)]
    stored = [write for write in writes if not isinstance(write.exception(), StorageFullError)]
    assert len(stored) == len(files(disk)) <= 3


def test_a_full_disk_keeps_the_old_file(disk, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    disk.write(disk.root / "one", [b"old"])
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StorageFullError, match="disk"):
        disk.write(disk.root / "one", [b"new"])
    assert files(disk) == {"one": b"old"}


def test_what_a_crash_left_is_swept_but_a_write_in_progress_is_not(disk):
    disk.write(disk.root / "old", [b"kept"])
    (disk.root / "partial/live").write_bytes(b"x")
    (disk.root / "partial/dead").write_bytes(bytes(90))
    for name in ("old", "partial/dead"):
        os.utime(disk.root / name, (0, 0))
    disk.write(disk.root / "new", [bytes(50)])
    assert files(disk).keys() == {"old", "live", "new"}


def test_an_unusable_directory_names_the_setting(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UnavailableError, match="DOWNSLOPE_DATA_DIR"):
        Disk(Settings(data_dir=tmp_path / "file")).scratch()
