"""The command's arguments. This imports nothing heavy, so that ``--help`` answers at once."""

import argparse
from pathlib import Path
from typing import NoReturn

import graphrec

_ROLES = ("user", "item", "time", "weight", "kind")
#: The options that go to :func:`graphrec.read` under the same names.
READ_OPTIONS = (
    *_ROLES,
    "liked",
    "where",
    "dayfirst",
    "format",
    "header",
    "delimiter",
    "encoding",
    "member",
)
_FILE_OPTIONS = {
    "encoding": "such as cp1251 or shift_jis",
    "member": "the file in a zip archive, or the sheet in a workbook",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"graphrec: error: {message} (see {self.prog} --help)\n")


def build() -> argparse.ArgumentParser:
    """The parser of all commands."""
    parser = _Parser(prog="graphrec", description="Recommendations from a log of users and items.")
    parser.add_argument("--version", action="version", version=f"graphrec {graphrec.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        one = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        one.add_argument("-v", "--verbose", action="store_true", help="show progress and choices")
        return one

    demo = command("demo", "train and evaluate on a generated log")
    demo.add_argument("--seed", type=int, default=0, help="of the log and the model")
    _fit(command("fit", "fit a recommender to a log, score it on held-out rows, and save it"))
    _add_items(command("add-items", "let a saved recommender serve new items, by their attributes"))
    _recommend(command("recommend", "write each user's best items as CSV or Parquet"))
    _evaluate(command("evaluate", "score a saved recommender against held-out rows"))
    _forget(command("forget", "erase users or items from a saved recommender"))
    _serve(command("serve", "answer over HTTP from a saved recommender, and from each later save"))
    return parser


def _fit(fit: argparse.ArgumentParser) -> None:
    _add_files(fit, "the log")
    fit.add_argument("--out", metavar="DIR", type=Path, required=True, help="the folder to write")
    fit.add_argument(
        "--model",
        metavar="NAME",
        help="such as AttentiveGCN, SASRec or EASE; by default the best is searched for",
    )
    fit.add_argument(
        "--task",
        choices=["future", "top-n", "next-item"],
        help="default: future for a log with dates; else top-n, or next-item for a sequence model",
    )
    fit.add_argument(
        "--repeats",
        action=argparse.BooleanOptionalAction,
        help="recommend a user's own items; by default the search decides from the log",
    )
    fit.add_argument(
        "--horizon", metavar="DURATION", type=_duration, help="how far to look ahead, such as 7D"
    )
    fit.add_argument(
        "--warm-start",
        metavar="DIR",
        type=Path,
        help="bring this saved recommender up to date; FILE may hold only the latest rows",
    )
    fit.add_argument("--budget", metavar="SECONDS", type=float, help="the time to spend")
    fit.add_argument("--epochs", metavar="N", type=int, help="passes over the log, with --model")
    fit.add_argument("--k-core", metavar="K", type=int, help="keep users and items with K partners")
    fit.add_argument("--seed", type=int, default=0, help="of the split and the model")
    _add_device(fit)
    _add_target(fit)
    _add_read_options(fit)
    _add_attribute_options(fit)


def _add_items(add: argparse.ArgumentParser) -> None:
    add.add_argument("folder", metavar="DIR", type=Path, help="a saved recommender")
    add.add_argument("file", metavar="FILE", type=Path, help="a table of the new items")
    add.add_argument(
        "--attributes-id", "--item", metavar="COLUMN", type=_column, help="its column of IDs"
    )
    for name, meaning in _FILE_OPTIONS.items():
        add.add_argument(f"--attributes-{name}", f"--{name}", metavar="NAME", help=meaning)
    add.add_argument("--out", metavar="DIR", type=Path, help="by default, the same folder")


def _recommend(recommend: argparse.ArgumentParser) -> None:
    recommend.add_argument("folder", metavar="DIR", type=Path, help="a saved recommender")
    recommend.add_argument("-k", "--k", type=int, default=10, help="items in a list (default: 10)")
    who = recommend.add_mutually_exclusive_group()
    who.add_argument(
        "--user",
        "--users",
        dest="users",
        metavar="ID",
        nargs="+",
        action="extend",
        help="by default, all users",
    )
    who.add_argument(
        "--items",
        metavar="ID",
        nargs="+",
        action="extend",
        help="serve a visitor who had these items, oldest first",
    )
    recommend.add_argument(
        "--unknown", choices=["error", "popular"], default="error", help="what an unknown user gets"
    )
    recommend.add_argument(
        "--where",
        metavar="CONDITION",
        action="append",
        help="list only items whose attributes have, say, 'price < 20'; may be repeated",
    )
    recommend.add_argument(
        "--diversity",
        metavar="SHARE",
        type=float,
        default=0.0,
        help="0 to 1: trade score for variety",
    )
    recommend.add_argument(
        "--out", metavar="FILE", type=Path, help="CSV, or *.parquet; by default, standard output"
    )
    _add_include_seen(recommend)


def _evaluate(evaluate: argparse.ArgumentParser) -> None:
    evaluate.add_argument("folder", metavar="DIR", type=Path, help="a saved recommender")
    _add_files(evaluate, "rows that it was not fitted to")
    evaluate.add_argument(
        "-k", "--k", type=int, action="append", help="a cut-off; may be repeated (default: 20)"
    )
    evaluate.add_argument(
        "--metric", metavar="NAME", action="append", help="such as recall or ndcg; may be repeated"
    )
    _add_include_seen(evaluate)
    _add_target(evaluate)
    _add_read_options(evaluate)


def _forget(forget: argparse.ArgumentParser) -> None:
    forget.add_argument("folder", metavar="DIR", type=Path, help="it is rewritten in place")
    for role in ("user", "item"):
        forget.add_argument(
            f"--{role}",
            f"--{role}s",
            dest=f"{role}s",
            metavar="ID",
            nargs="+",
            action="extend",
            default=[],
            help=f"the {role}s to erase",
        )


def _serve(serve: argparse.ArgumentParser) -> None:
    serve.add_argument("folder", metavar="DIR", type=Path, help="a saved recommender")
    serve.add_argument(
        "--host",
        default="127.0.0.1",
        help="any address but loopback needs a token in GRAPHREC_TOKEN (default: 127.0.0.1)",
    )
    serve.add_argument("--port", type=int, default=8000, help="0 for any free one (default: 8000)")
    _add_device(serve)


def _add_files(parser: argparse.ArgumentParser, what: str) -> None:
    where = "a file, several, a folder or a glob"
    parser.add_argument("files", metavar="FILE", nargs="+", type=Path, help=f"{what}: {where}")


def _add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="such as cpu or cuda; by default a GPU, if there is one")


def _add_include_seen(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--include-seen",
        action=argparse.BooleanOptionalAction,
        help="do not hide a user's own items; by default, as the model was fitted",
    )


def _add_target(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--target",
        metavar="KIND",
        action="append",
        help="a kind of event that is an answer, such as purchase; may be repeated",
    )


def _add_read_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading FILE", "Most files need none of these.").add_argument
    for role in _ROLES:
        add(f"--{role}", metavar="COLUMN", type=_column, help="a name, or a position from 0")
    add("--no-time", dest="time", action="store_const", const=False, help="leave times out")
    for name, effect in (
        ("liked", "count a pair as liked only if its latest row has, say, 'rating >= 4'"),
        ("where", "keep only rows with, say, 'price > 0'"),
    ):
        add(f"--{name}", metavar="CONDITION", action="append", help=f"{effect}; may be repeated")
    add("--dayfirst", action=argparse.BooleanOptionalAction, help="01/02/2024 is in February")
    add("--format", help="csv, lists, json, parquet or excel")
    add("--header", action=argparse.BooleanOptionalAction, help="the table has column names")
    add("--delimiter", type=lambda text: text.replace(r"\t", "\t"), help="the text between cells")
    for name, meaning in _FILE_OPTIONS.items():
        add(f"--{name}", metavar="NAME", help=meaning)


def _add_attribute_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("attributes").add_argument
    for role, prefix in (("item", ""), ("user", "user-")):
        add(f"--{prefix}attributes", metavar="FILE", type=Path, help=f"a table of the {role}s")
        add(f"--{prefix}attributes-id", metavar="COLUMN", type=_column, help="its column of IDs")
        for name, meaning in _FILE_OPTIONS.items():
            add(f"--{prefix}attributes-{name}", metavar="NAME", help=meaning)
        add(
            f"--{prefix}text",
            metavar="COLUMN",
            type=_column,
            action="append",
            help="one of its columns of free text; may be repeated",
        )
    add("--encoder", metavar="NAME", help="a sentence-transformers model that reads the text")


def _duration(text: str) -> str | float:
    return float(text) if text.replace(".", "", 1).isdecimal() else text


def _column(text: str) -> str | int:
    return int(text) if text.isdecimal() else text
