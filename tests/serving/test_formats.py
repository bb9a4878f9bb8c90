"""What a released version saved opens whole, and answers as it did."""

import json
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import graphrec as gr
from tests.serving.formats.record import answers

ARCHIVES = sorted((Path(__file__).parent / "formats").glob("version-*.zip"))
SAVED = [
    (archive.stem, folder.name)
    for archive in ARCHIVES
    for folder in zipfile.Path(archive).iterdir()
]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    root = tmp_path_factory.mktemp("formats")
    for archive in ARCHIVES:
        shutil.unpack_archive(archive, root / archive.stem)
    return root


def assert_same_answers(found, expected):
    for name, columns in expected.items():
        # The order of equal scores is a matter of serving, and not of what was saved.
        keys = [key for key in ("user", "query", "item") if key in columns]
        ours, theirs = (
            pd.DataFrame(table).drop(columns="rank", errors="ignore").set_index(keys)
            for table in (found[name], columns)
        )
        assert len(ours) == len(theirs)
        pd.testing.assert_frame_equal(ours.loc[theirs.index], theirs, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("version", "name"), SAVED)
def test_released_folder_answers_as_it_did(version, name, unpacked, tmp_path):
    folder = unpacked / version / name
    expected = json.loads((folder / "expected.json").read_text())
    rec = gr.load(folder, device="cpu")
    assert_same_answers(answers(rec), expected)
    assert (rec.index is not None) == (name == "indexed")
    assert len(rec.history)

    rec.save(tmp_path / "again")
    assert_same_answers(answers(gr.load(tmp_path / "again", device="cpu")), expected)


@pytest.mark.parametrize("name", ["Blend", "updated", "indexed", "SASRec", "untimed"])
def test_a_released_folder_starts_the_nightly_run(name, unpacked):
    old = gr.load(unpacked / "version-1" / name, device="cpu")
    rows = old.to_log().to_frame()[:1].assign(item=999)
    if "time" in rows:
        step = pd.Timedelta("1D") if name == "updated" else 1
        rows["time"] = old.to_log().to_frame()["time"].max() + step
    rec = gr.auto(gr.Interactions(rows, time="time" if "time" in rows else None), warm_start=old)
    assert len(rec.to_log()) == len(old.to_log()) + 1
    assert len(rec.items) == len(old.items) + 1
    assert (type(rec.model), rec.index is None) == (type(old.model), old.index is None)
