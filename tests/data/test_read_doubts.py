"""Lines, cells and columns that could be taken for something else."""

import io
from time import process_time

import openpyxl
import pytest

import graphrec as gr
from graphrec.data.reading import delimited
from tests.data.samples import workbook

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "content",
    [
        "% export\n1 10 5 978300760\n1 11 3 978300761\n",
        "# made in May\n1 10 5 978300760\n1 11 3 978300761\n",
        "All ratings\n1 10 5 978300760\n1 11 3 978300761\n",
        "1 10 5 978300760\n% checked\n1 11 3 978300761\n",
        "1 10 5 978300760\n1 11 3\n",
    ],
)
def test_a_table_with_a_line_of_another_length_is_not_lists(read, content):
    with pytest.raises(ValueError, match="format='lists'"):
        read(content, "r.txt")
    assert read(content, "r.txt", user=0, item=1, format="csv") == [(1, 10), (1, 11)]


def test_comments_in_lists_are_left_out(read):
    content = "% export\nann tea milk\n# checked by Bob\nbob tea\n"
    assert read(content, "a.txt") == [("ann", "tea"), ("ann", "milk"), ("bob", "tea")]


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ('user\titem\n1\t"Heroes\n2\tHelp\n3\tBlue Monday 12"\n', 2),
        ('user,item,title,x\n1,2,a,b\n1,3,"Heroes,c\n2,4,Single 12",d\n', 3),
        ('user;item;title\r\n1;3;"Heroes\r\n2;4;Single 12"\r\n', 2),
    ],
)
def test_two_stray_quotes_do_not_swallow_the_rows_between_them(read, content, line):
    with pytest.raises(ValueError, match=f"quote .* on line {line} "):
        read(content)


@pytest.mark.parametrize("block", [20, 2**21])
def test_prose_over_several_lines_is_one_cell(read, monkeypatch, block):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", block)
    rows = "".join(f'{n},7,"Good\nreally, truly, ""good"""\n' for n in range(30))
    assert read("user,item,review\n" + rows) == [(n, 7) for n in range(30)]


@pytest.mark.parametrize("size", [150_000, 3_000_000])
@pytest.mark.parametrize("piece", ["words", "a, b\n"])
def test_a_long_cell(read, size, piece):
    cell = piece * (size // len(piece))
    assert read(f'user,item,text\n1,2,"{cell}"\n3,4\n5,6,x\n') == [(1, 2), (3, 4), (5, 6)]


@pytest.mark.parametrize(
    "word",
    ["café", "Größe", "piñata", "it’s", "£5", "città", "maçã", "Ñandú", "“Été”", "NESCAFÉ® thé"],
)
@pytest.mark.parametrize("before", [0, 60_000])
def test_windows_1252_is_read(read, word, before):
    content = "user,item\n" + "1,tea\n" * before + f"2,{word}\n"
    assert read(content.encode("cp1252"))[-1] == (2, word)


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        ("чай", "cp1251"),
        ("Хлеб 2", "koi8-r"),
        ("τσάι", "cp1253"),
        ("masło", "cp1250"),
        ("お茶", "shift_jis"),
        ("茶", "gbk"),
        ("우유", "cp949"),
    ],
)
def test_other_encodings_must_be_named_if_ids_depend_on_them(read, word, encoding):
    content = f"user,item,code\n1,{word},7\n".encode(encoding)
    with pytest.raises(ValueError, match="encoding="):
        read(content)
    assert read(content, encoding=encoding) == [(1, word)]
    assert read(content, item="code") == [(1, 7)]


@pytest.mark.parametrize("word", ["café", "Müller", "it’s", "чай", "Łódź", "お茶"])
@pytest.mark.parametrize("stray", [b"\xff", b"\x92", b"\x81"])
def test_a_stray_byte_does_not_garble_the_ids(read, word, stray):
    with pytest.raises(ValueError, match="encoding="):
        read(f"user,item,note\n1,{word},".encode() + stray + b"\n2,tea,x\n")


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("time,created_at", "95,2024-01-02 10:00"),
        ("date,time", "2024-01-02,14.30"),
        ("Time,Order Date", "12.5,2024-01-02"),
        ("time,watchedAt", "900000,2024-01-02"),
        ("ts,viewed_on", "3,2024-01-02"),
        ("time,created_at", "3:45,2024-01-02 10:00"),
    ],
)
def test_a_duration_or_a_time_of_day_does_not_order_rows_that_have_dates(read, names, cells):
    with pytest.raises(ValueError, match="set time= to the column"):
        read(f"user,item,{names}\n1,2,{cells}\n")


@pytest.mark.parametrize("names", ["time,candidate", "date,ship_date"])
def test_small_numbers_order_rows_that_have_no_better_time(read, names):
    assert read(f"user,item,{names}\n1,2,3,4\n") == [(1, 2, 3)]


@pytest.mark.parametrize(
    "names",
    [
        "Order,Item,Customer ID,Product ID",
        "Order,Item,Customer,SKU",
        "order,item_id,customer_id,product_id",
        "order,user,customer_id,item",
    ],
)
def test_two_columns_that_could_be_meant_are_refused(read, names):
    with pytest.raises(ValueError, match="2 columns could be"):
        read(f"{names}\n1,2,3,4\n")
    assert read(f"{names}\n1,2,3,4\n", user=2, item=3) == [(3, 4)]


@pytest.mark.parametrize(
    "names", ["user_id,item_id,username,product", "user,item,session_id,artist"]
)
def test_a_label_or_a_grouping_is_no_rival(read, names):
    assert read(f"{names}\n1,2,3,4\n") == [(1, 2)]


@pytest.mark.parametrize(
    "content",
    [
        "person,title,plan,kind\n1,10,free,film\n2,11,member,video\n3,12,free,film\n",
        "person,title,plan,kind\nann,Up,member,video\nbob,It,free,film\n",
        "Plays\nplan,kind,person,title\n\ncustomer,book,ann,Up\nfree,film,bob,It\n",
        "2,11,member,video\n3,12,free,film\n",
        "1,10\n2,11\nuser,item\n3,12\n",
    ],
)
def test_a_row_of_data_does_not_become_the_header(read, content):
    with pytest.raises(ValueError, match=r"set user=|above its header"):
        read(content)


@pytest.mark.parametrize("ids", [(1, 10, 2, 11), ("ann", "tea", "bob", "milk")])
@pytest.mark.parametrize("order", ["", "5,"])
@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("# checked, 3 March", "comment or rule"),
        ("% checked, by Ann, on 3 March, twice", "comment or rule"),
        ("{}----,----", "comment or rule"),
        ("{}===,===", "comment or rule"),
        ("{}User,Item", "repeated header"),
        ("{}Customer ID, product_id", "repeated header"),
    ],
)
def test_lines_that_are_not_data_are_left_out_and_counted(tmp_path, ids, order, line, reason):
    lines = [f"{order and 'order,'}user,item", *(f"{order}{u},{i}" for u, i in (ids[:2], ids[2:]))]
    lines.insert(2, line.format(order))
    (path := tmp_path / "log.csv").write_text("\n".join(lines))
    log = gr.read(path)
    assert (tuple(log.to_frame().values.ravel()), log.dropped) == (ids, {reason: 1})


@pytest.mark.parametrize(
    "content",
    [
        "item,user\n10,1\n11,2\nTotal,2\n",
        "user,item\n1,10\n2,11\n2,TOTAL:\n",
        "user,item\n1,10\nSubtotal,1\n2,11\n",
        "order,user,item\n5,1,10\nTotal,1,1\n6,2,11\n",
        "shop,user,item\nA,1,10\nB,2,11\nGrand Total,2,2\n\n",
        "user,item,note\n1,10,a\n2,11,b\n2,2,Total\n",
    ],
)
def test_a_row_of_sums_is_left_out_wherever_its_label_is(read, content):
    with pytest.warns(UserWarning, match="dropped 1 row "):
        assert read(content) == [(1, 10), (2, 11)]


@pytest.mark.parametrize("line", ["Summe,zwei", "checked by Ann,3", "#checked,3", "3,Total"])
def test_a_remark_does_not_turn_numbers_into_text(read, line):
    with pytest.raises(ValueError, match="could be a remark"):
        read(f"user,item\n1,10\n{line}\n2,11\n3,12\n")


def test_data_that_looks_a_little_like_a_remark_is_kept(read):
    rows = [("#1001", "Total"), ("guest", "-"), ("member", "video"), ("7", "Total")]
    content = "brand,user,item\n" + "".join(f"Total,{user},{item}\n" for user, item in rows)
    assert read(content) == rows


@pytest.mark.parametrize("word", ["NULL", "null", "\\N", "None", "NaN", "#N/A", "<NA>", "#REF!"])
def test_a_word_for_nothing_is_missing_among_text_too(read, word):
    with pytest.warns(UserWarning, match="dropped 2 rows"):
        assert read(f"user,item\nann,NA\n{word},tea\nbob,{word}\n") == [("ann", "NA")]


EVENTS = 'user,item,event\n1,1,view\n1,2,click\n1,3,"buy, gift"\n1,4,buy\n'


@pytest.mark.parametrize(
    "where",
    [
        "event != view, click",
        "event != 'view', 'click'",
        "event != view or click",
        "event != view|click",
        "event != [view]",
        "event not in view click",
        "event in buy, view; click",
        "item != 1,2",
    ],
)
def test_several_values_written_as_one_are_refused(read, where):
    with pytest.raises(ValueError, match="is one value, which no row has"):
        read(EVENTS, where=where)


@pytest.mark.parametrize(
    ("where", "items"),
    [
        ("event == buy, gift", [3]),
        ("event NOT IN 'buy, gift', view", [2, 4]),
        ("event != 'view, click'", [1, 2, 3, 4]),
        ("event != refund", [1, 2, 3, 4]),
    ],
)
def test_a_value_may_have_a_comma_or_be_absent(read, where, items):
    assert [item for _, item in read(EVENTS, where=where)] == items


@pytest.mark.parametrize("rows", [[[1, 10], [2, 11]], [["ann", "tea"], ["bob", "milk"]]])
def test_rows_that_go_on_in_a_second_sheet_are_not_dropped(read, rows):
    log = [["user", "item"], rows[0]]
    with pytest.raises(ValueError, match=r"\['one', 'two'\].*member="):
        read(workbook(one=log, two=[["Continued"], rows[1]]), "a.xlsx")
    others = {"products": [["sku", "name"], ["a", "b"]], "notes": [["Hello"]], "empty": []}
    assert read(workbook(one=log, **others), "a.xlsx") == [tuple(rows[0])]


def test_a_stray_cell_far_down_a_sheet_costs_little(read):
    book = openpyxl.Workbook()
    for row in [["user", "item"], [1, 10]]:
        book.active.append(row)
    book.active["Z1048576"] = "x"
    book.save(buffer := io.BytesIO())
    start = process_time()
    with pytest.warns(UserWarning, match="dropped 1 row "):
        assert read(buffer.getvalue(), "a.xlsx") == [(1, 10)]
    assert process_time() - start < 5
