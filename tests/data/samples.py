"""One small log, and the forms of file that the tests of ``read`` put logs in."""

import io
import zipfile

import openpyxl
import pyarrow.parquet as pq

CLEAN = "user,item,rating,time\n1,café,4.5,30\n1,007,3,10\n17850,NA,5,20\n2,7,4,40\n"
ROWS = [(1, "café", 30), (1, "007", 10), (17850, "NA", 20), (2, "7", 40)]
BODY = CLEAN.partition("\n")[2]
CELLS = [line.split(",") for line in CLEAN.splitlines()]
RECORDS = [{"user": user, "item": item, "time": time} for user, item, time in ROWS]
POSITIONS = {"user": 0, "item": 1, "time": 3}


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def parquet(table):
    pq.write_table(table, buffer := io.BytesIO())
    return buffer.getvalue()


def times_file(*times):
    return "user,item,time\n" + "".join(f'u,{n},"{time}"\n' for n, time in enumerate(times))
