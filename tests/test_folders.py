import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from graphrec import folders

NAMES = ("marker", "a", "b")


def write(path, version):
    with folders.replacing(path, "marker") as folder:
        for name in NAMES:
            (folder / name).write_text(version)


def versions(path):
    return {(folders.current(path) / name).read_text() for name in NAMES}


def before_each_change(monkeypatch, action):
    """Call ``action`` before every call that changes the disk, but not from within itself."""
    busy = []

    def watched(real):
        def call(*args, **kwargs):
            if not busy:
                busy.append(True)
                try:
                    action()
                finally:
                    busy.clear()
            return real(*args, **kwargs)

        return call

    for name in ("rename", "replace", "link", "unlink", "rmdir", "mkdir", "fsync"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))


def test_a_kill_at_any_point_leaves_one_whole_version(tmp_path, monkeypatch):
    path, kills = tmp_path / "folder", []
    write(path, "old")
    (path / "notes.txt").write_text("mine")
    with monkeypatch.context() as patch:
        # A copy of the folder at this moment is what a kill would leave.
        before_each_change(
            patch, lambda: kills.append(shutil.copytree(path, tmp_path / str(len(kills))))
        )
        write(path, "new")
    left = [versions(kill) for kill in kills]
    old = left.count({"old"})
    assert 0 < old < len(left)
    assert left == [{"old"}] * old + [{"new"}] * (len(left) - old)
    for kill in kills:
        write(kill, "next")
        assert versions(kill) == {"next"}
        assert {file.name for file in kill.iterdir()} == {*NAMES, "notes.txt"}


@pytest.mark.filterwarnings("ignore:.*could not be cleared away")
@pytest.mark.parametrize("room", range(20))
def test_a_full_disk_keeps_the_old_version_unless_the_write_succeeds(tmp_path, monkeypatch, room):
    write(tmp_path, "old")
    calls = iter(range(room))

    def fill():
        if next(calls, None) is None:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        before_each_change(patch, fill)
        try:
            write(tmp_path, "new")
            expected = "new"
        except OSError:
            expected = "old"
    assert versions(tmp_path) == {expected}


def test_a_failed_first_write_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), folders.replacing(tmp_path / "new", "marker") as folder:
        (folder / "a").write_text("half")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_other_folders_and_files_are_refused_and_untouched(tmp_path):
    (tmp_path / "a").write_text("mine")
    for path in (tmp_path, tmp_path / "a"):
        with pytest.raises(FileExistsError, match="new or empty folder"):
            write(path, "new")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a", "mine")]


def test_a_link_stays_a_link(tmp_path):
    write(tmp_path / "real", "old")
    (tmp_path / "link").symlink_to(tmp_path / "real")
    write(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink()
    assert versions(tmp_path / "real") == {"new"}


def test_a_disk_without_hard_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    write(tmp_path, "old")
    write(tmp_path, "new")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == dict.fromkeys(
        NAMES, "new"
    )


def test_writers_take_turns(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: write(tmp_path / "folder", str(n)), range(24)))
    assert len(versions(tmp_path / "folder")) == 1
    assert {file.name for file in (tmp_path / "folder").iterdir()} == set(NAMES)
