"""What each command does."""

from argparse import Namespace
from typing import TYPE_CHECKING

import pandas as pd

import graphrec as gr
from graphrec import checks
from graphrec.cli import output
from graphrec.cli.parser import READ_OPTIONS
from graphrec.data import Interactions
from graphrec.data.interactions import require_rows

if TYPE_CHECKING:
    from graphrec.models import Model
    from graphrec.serving import Recommender


def demo(options: Namespace) -> None:
    """Train the attentive model on a generated log, beside the popularity baseline."""
    log = gr.datasets.synthetic(seed=options.seed)
    print(f"A generated log\n{log.summary()}\n", flush=True)
    train, val, test = gr.split.per_user(log, seed=options.seed)
    rec = gr.fit(gr.AttentiveGCN(dim=64), train, val, seed=options.seed)
    _print_scores("AttentiveGCN", rec, train + val, test)
    lists = rec.recommend(log.users.ids[:2], k=5)
    print(f"\nRecommendations\n{lists.to_string(index=False, float_format='{:.3f}'.format)}")


def fit(options: Namespace) -> None:
    """Fit to all rows of a file and save the result, with scores on rows that were held out."""
    if options.epochs is not None and options.model is None:
        raise ValueError("--epochs needs --model: the search takes --budget instead")
    log = _read(options)
    if options.k_core is not None:
        log = log.k_core(options.k_core)
        require_rows(log, f"the {options.k_core}-core")
    from graphrec.serving.storage import check_target

    check_target(options.out)  # before the training, not after it
    model = None if options.model is None else _model(options.model)
    print(f"{log.summary()}\n", flush=True)
    rec = _search(log, options) if model is None else _fit_one(model, log, options)
    rec.save(options.out)
    print(f"\nFitted to all {len(log):,} rows and saved in {options.out}")


def recommend(options: Namespace) -> None:
    """Write lists as CSV that a spreadsheet shows as text and ``read`` gives back unchanged."""
    if options.out is not None:
        output.check_replaceable(options.out)
    rec = gr.load(options.folder)
    how = {"k": options.k, "exclude_seen": not options.include_seen, "unknown": options.unknown}
    if options.items is None:
        lists = rec.recommend(options.users, **how)
    else:
        lists = rec.recommend_for({"visitor": options.items}, **how)
    output.write(lists, options.out)


def evaluate(options: Namespace) -> None:
    """Print the scores of a saved recommender on a file."""
    test = _read(options)
    rec = gr.load(options.folder)
    print(gr.evaluate(rec, test, options.k or 20, options.metric, not options.include_seen))


def _read(options: Namespace) -> Interactions:
    return gr.read(options.file, **{name: getattr(options, name) for name in READ_OPTIONS})


def _model(name: str) -> "Model":
    """The model of this name, whatever its case and hyphens, with its default settings."""
    from graphrec import models

    names = [known for known in models.__all__ if not known.endswith(("Model", "Blend"))]
    wanted = name.lower().replace("-", "").replace("_", "")
    for known in names:
        if known.lower() == wanted:
            return getattr(models, known)()
    raise ValueError(f"unknown model {name!r}: choose from {', '.join(names)}")


def _search(log: Interactions, options: Namespace) -> "Recommender":
    rec = gr.auto(
        log, options.task or "top-n", options.budget, seed=options.seed, device=options.device
    )
    print(rec)
    return rec


def _fit_one(model: "Model", log: Interactions, options: Namespace) -> "Recommender":
    """Fit twice with the same settings: without some rows, to score on them, and then on all."""
    if options.task == "next-item" or (options.task is None and model.needs_time):
        train, _, test = gr.split.leave_last_out(log, val=0)
        # Lists hide a user's own items, so a last row that repeats one tests nothing.
        seen, last = (pd.MultiIndex.from_frame(p.to_frame().iloc[:, :2]) for p in (train, test))
        test = test.take(~last.isin(seen))
    else:
        train, _, test = gr.split.per_user(log, val=0, seed=options.seed)
    limit = None if options.budget is None else checks.positive("--budget", options.budget) / 2
    how = {"epochs": options.epochs, "seed": options.seed, "device": options.device}
    if len(test):
        _print_scores(
            type(model).__name__, gr.fit(model, train, time_limit=limit, **how), train, test
        )
    else:
        print("No scores: no user has a new item that could be held out")
    return gr.fit(model, log, time_limit=limit, **how)


def _print_scores(name: str, rec: "Recommender", seen: Interactions, test: Interactions) -> None:
    recs = {name: rec, "Popularity": gr.fit(gr.Popularity(), seen)}
    reports = {name: gr.evaluate(rec, test) for name, rec in recs.items()}
    table = pd.DataFrame({name: report.scores for name, report in reports.items()}).T
    print(
        f"Scores on {len(test):,} held-out rows",
        table.to_string(float_format="{:.4f}".format),
        *reports[name].notes(),
        sep="\n",
        flush=True,
    )
