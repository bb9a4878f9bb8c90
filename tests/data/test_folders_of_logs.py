import gzip
import json
import os
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphrec as gr

pytestmark = pytest.mark.filterwarnings("error")

HEAD = "user,item,time\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write files by their paths under the working folder."""
    monkeypatch.chdir(tmp_path)

    def write(files):
        for name, content in files.items():
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, dict):
                pq.write_table(pa.table(content), path)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)

    return write


def rows(path, **options):
    return list(gr.read(path, **options).to_frame().itertuples(index=False, name=None))


@pytest.mark.parametrize("seed", range(8))
def test_daily_files_in_any_dialect_give_the_log_of_one_file(write, seed):
    random = np.random.default_rng(seed)
    days = np.sort(random.choice(pd.date_range("2024-02-01", "2024-02-14"), 60))
    frame = pd.DataFrame(
        {
            "user": random.choice(["1", "2", "3", "007", "é"], 60, p=[0.3, 0.3, 0.3, 0.05, 0.05]),
            "item": random.integers(0, 9, 60).astype(str),
            "time": pd.DatetimeIndex(days).strftime("%d/%m/%Y"),
            "event": random.choice(["view", "buy"], 60),
            "n": random.choice(["", "1", "2.5"], 60),
        }
    )
    write({"whole.csv": frame.to_csv(index=False)})
    for number, (_, day) in enumerate(frame.groupby(days)):
        day = day[random.permutation(day.columns)].rename(columns=[str.upper, str][number % 2])
        text = day.to_csv(index=False, sep=random.choice([",", ";", "\t"]))
        forms = {
            "csv": text.encode(random.choice(["utf-8", "utf-16", "cp1252"])),
            "csv.gz": gzip.compress(text.encode()),
            "jsonl": "\n".join(map(json.dumps, day.to_dict("records"))),
            "parquet": day.to_dict("list"),
        }
        suffix = random.choice(list(forms))
        write({f"days/{number}.{suffix}": forms[suffix]})
    for where in ((), ["time < 2024-02-08", "time > 2024-02-02", "event == buy"]):
        one, many = (
            gr.read(x, kind="event", weight="n", where=where) for x in ("whole.csv", "days")
        )
        pd.testing.assert_frame_equal(many.to_frame(), one.to_frame())
        assert many.dropped == one.dropped


def test_one_day_settles_the_ids_and_the_dates_of_the_others(write):
    write({"d/1.csv": HEAD + "7,1,01/02/2024\n", "d/2.csv": HEAD + "007,2,13/02/2024\n"})
    assert rows("d") == [
        ("7", 1, pd.Timestamp("2024-02-01")),
        ("007", 2, pd.Timestamp("2024-02-13")),
    ]


def test_each_file_may_have_its_own_title_comments_and_sums(write):
    first, second = "Monday\nuser,item\n1,2\n3,4\nTotal,2\n", "item,user\n# sent, late\n6,5\n"
    write({"d/1.csv": first, "d/2.csv": second})
    with pytest.warns(UserWarning, match="dropped 1 row"):
        log = gr.read("d")
    assert log.to_frame().values.tolist() == [[1, 2], [3, 4], [5, 6]]
    assert log.dropped == {"title": 1, "comment or rule": 1, "no user or item": 1}


def test_days_without_rows_and_litter_are_passed_over(write):
    empty = {"0.csv": "", "a.csv": HEAD, "b.csv": "\ufeff\r\n", "c.csv.gz": gzip.compress(b"")}
    empty |= {"d.json": "[]", "e.parquet": {"user": [], "item": []}, "f.csv": "user;item;time"}
    litter = ["_SUCCESS", ".1.csv.crc", ".DS_Store", "_temporary/0/1.csv", "~$1.xlsx", "Thumbs.db"]
    files = empty | dict.fromkeys([*litter, "1.csv~"], b"\0\1") | {"1.csv": HEAD + "1,2,3\n"}
    write({f"d/{name}": content for name, content in files.items()})
    assert rows("d") == rows("d/*") == rows("d/**") == rows("**/*.csv") == [(1, 2, 3)]
    with pytest.raises(ValueError, match="empty"):
        gr.read([f"d/{name}" for name in empty])


def test_files_come_in_natural_order_but_a_list_in_its_own(write, tmp_path):
    names = ["d/m2/day.csv", "d/m2/day-9.csv", "d/m2/Day-10.csv", "d/m10/day-1.csv"]
    write({name: f"user,item\nu,{number}\n" for number, name in enumerate(names)})
    for given in (
        "d",
        "d/**/*.csv",
        "d/m*",
        tmp_path / "d/*/*.csv",
        set(names),
        tmp_path.rglob("*.csv"),
    ):
        assert rows(given, time="position") == [("u", n, n) for n in range(4)]
    assert [item for _, item in rows([names[3], "d/m2/*-*", "d"])] == [3, 1, 2, 0]


def test_a_name_that_exists_is_no_pattern(write):
    write({"d[1]/a[1].csv": HEAD + "1,1,1\n", "d[1]/a1.csv": HEAD + "2,2,2\n", "d1/a.csv": "x"})
    assert rows("d[1]/a[1].csv") == [(1, 1, 1)]
    assert sorted(rows("d[1]/*.csv")) == sorted(rows("d[1]")) == [(1, 1, 1), (2, 2, 2)]


def test_a_hidden_name_is_read_where_it_is_asked_for(write):
    write({".cache/_a.csv": HEAD + "1,1,1\n"})
    assert rows(".cache/_a.csv") == rows(".cache/_*.csv") == [(1, 1, 1)]


def test_folders_of_a_partition_are_columns(write):
    days = ["2024-03-01", "2024-03-02", "2024-03-02"]
    table = {"user": [1, 2, 3], "item": ["a", "b", "c"], "date": days, "event": ["a b", None, "c"]}
    pq.write_to_dataset(pa.table(table), "log.parquet", partition_cols=["date", "event"])
    for given in ("log.parquet", "log.parquet/*/*/*.parquet"):
        assert sorted(rows(given, kind="event", where="time > 2024-03-01")) == [
            (2, "b", pd.Timestamp(days[1]), "unknown"),
            (3, "c", pd.Timestamp(days[1]), "c"),
        ]
    assert rows("log.parquet", where="event == a b") == [(1, "a", pd.Timestamp(days[0]))]
    write({"d/date=2024-03-01/a.csv": "user,item,time\n1,2,9:30\n"})
    write({"e/date=2024-03-01/a.csv": "user,item,order date\n1,2,2024-03-01 09:30\n"})
    assert rows("d") == rows("e") == [(1, 2, pd.Timestamp("2024-03-01 09:30"))]


def test_folders_above_what_is_named_are_no_columns_and_backups_no_days(write):
    folder = "date=2020-01-01/events"
    write({f"{folder}/a.csv{end}": "user,item\n1,2\n" for end in ("", ".bak", ".tmp")})
    for given in (folder, f"{folder}/*", f"{folder}/a.csv", [f"{folder}/a.csv"]):
        assert rows(given) == [(1, 2)]
    assert rows("date=*/events/a.csv") == [(1, 2, pd.Timestamp("2020-01-01"))]


NOON = pd.Timestamp("2024-03-01 12:00")


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (pa.array([1], pa.int32()), [2**62 + 1], [1, 2**62 + 1]),
        ([7], ["007"], ["7", "007"]),
        ([7], [8.0], [7, 8]),
        (pa.array(["a"]).dictionary_encode(), pa.array(["b"], pa.large_string()), ["a", "b"]),
    ],
)
def test_parquet_days_may_differ_in_their_types(write, first, second, expected):
    early = pa.array([NOON], pa.timestamp("ms", "UTC"))
    late = pa.array([NOON.tz_localize("Europe/Berlin")], pa.timestamp("ns", "Europe/Berlin"))
    write({"d/1.parquet": {"user": first, "item": [1], "time": early, "n": [None]}})
    write({"d/2.parquet": {"n": [2], "Time": late, "Item": [1], "User": second}})
    assert rows("d", weight="n") == [
        (expected[0], 1, pd.Timestamp("2024-03-01 12:00Z"), 1),
        (expected[1], 1, pd.Timestamp("2024-03-01 11:00Z"), 2),
    ]


@pytest.mark.parametrize("place", ["0", "2b", "9"])
@pytest.mark.parametrize(
    ("suffix", "content", "cause"),
    [
        ("csv", "item,title\n1,Tea\n", "no user column.*no part of the log"),
        ("md", "# Exports\nOne file a day.\n", ""),
        ("csv", "user,item,time,n,tag\n1,2,2024-01-01,1,fun\n", "has the columns"),
        ("csv", "user,item,n\n1,2,3\n", "has the columns"),
        ("csv", "user,item,time,n,x,item_id\n1,2,2024-01-01,3,4,5\n", "has the columns"),
        ("parquet", {"sku": [1], "price": [2]}, "no user column"),
        ("parquet", b"PAR1", "[pP]arquet"),
        ("csv.gz", gzip.compress(b"user,item,time,n\n")[:-9], "cannot be unpacked"),
        ("csv", "user,item,time,n,x\n1,2,,1,\n", "time is missing"),
        ("csv", "user,item,time,n,x\n1,2,2024-01-01,many,\n", "weight is not a number"),
        ("csv", "user,item,time,n,x\n1.2E+15,2,2024-01-01,1,\n", "rounded the ID"),
    ],
)
def test_an_error_names_the_file_at_fault(write, place, suffix, content, cause):
    write({f"d/{n}.csv": f"user,item,time,n,x\n{n},2,2024-01-0{n},1,\n" for n in range(1, 6)})
    write({(name := f"d/{place}.{suffix}"): content})
    with pytest.raises(ValueError, match=f"cannot read d.{name[2:]}: .*{cause}"):
        gr.read("d", weight="n")


def test_tables_without_a_header_must_be_equally_wide(write):
    write({"d/1.dat": "1::2::5::9\n", "d/2.dat": "3::4::5::9\n"})
    assert rows("d", user=0, item=1) == [(1, 2), (3, 4)]
    write({"d/movies.dat": "2::Heat::Drama\n"})
    with pytest.raises(ValueError, match=r"movies\.dat: it has 3 columns"):
        gr.read("d", user=0, item=1)


def test_a_column_that_was_added_later_gets_a_warning(write):
    write({"d/1.csv": HEAD + "1,1,1\n", "d/2.csv": "user,item,time,shop\n2,2,2,a\n"})
    with pytest.warns(UserWarning, match=r"2\.csv has the columns") as caught:
        assert rows("d") == [(1, 1, 1), (2, 2, 2)]
    assert caught[0].filename == __file__


def test_no_row_is_read_twice_or_after_its_deletion(write):
    write({"d/1.csv": HEAD + "1,1,1\n"})
    os.symlink("1.csv", "d/latest.csv")  # noqa: PTH211
    assert rows("d") == [(1, 1, 1)]
    write({"d/_delta_log/0.json": "{}"})
    with pytest.raises(ValueError, match="Delta table"):
        gr.read("d")
    shutil.rmtree("d/_delta_log")
    write({"d/1.csv.gz": gzip.compress(b"")})
    with pytest.raises(ValueError, match="same rows"):
        gr.read("d")


def test_nothing_to_read_is_an_error(write):
    write({"d/_SUCCESS": "", "a.csv": HEAD + "1,1,1\n"})
    for given in ("d", "d/*.csv", ["a.csv", "b.csv"]):
        with pytest.raises(FileNotFoundError, match=r"in d|b\.csv"):
            gr.read(given)
    with pytest.raises(ValueError, match="list of files"):
        gr.read([])
    with pytest.raises(TypeError, match="not DataFrame"):
        gr.read(pd.DataFrame({"user": [1], "item": [1]}))
