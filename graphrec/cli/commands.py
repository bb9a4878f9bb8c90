"""What each command does."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

import graphrec as gr
from graphrec import checks
from graphrec.cli import inputs, output
from graphrec.data import Interactions
from graphrec.data.interactions import require_rows

if TYPE_CHECKING:
    from graphrec.models import Model
    from graphrec.serving import Recommender

#: Enough seconds for the first call on a machine, which also compiles the kernels.
DEMO_BUDGET = 60


def demo(options: Namespace) -> None:
    """Let ``auto`` learn from the past of a generated shop, and score it on the week after."""
    log = gr.datasets.synthetic(seed=options.seed, repeats=0.3, trends=True)
    print(f"A generated log\n{log.summary()}\n", flush=True)
    past, _, week = gr.split.by_time(log, val=0, test="7D")
    rec = gr.auto(past, budget=DEMO_BUDGET, seed=options.seed)
    print(f"{rec}\n\nThe week after, which auto has not seen", flush=True)
    _print_scores("auto", rec, past, week)
    lists = rec.recommend(past.users.ids[:2], k=5)
    print(f"\nRecommendations\n{lists.to_string(index=False, float_format='{:.3f}'.format)}")


def fit(options: Namespace) -> None:
    """Fit to all rows of a file and save the result, with scores on rows that were held out."""
    if options.epochs is not None and options.model is None:
        raise ValueError("--epochs needs --model: the search takes --budget instead")
    old = None if options.warm_start is None else gr.load(options.warm_start, device=options.device)
    log = inputs.described(inputs.log(options, old), options, old)
    if options.k_core is not None:
        log = log.k_core(options.k_core)
        require_rows(log, f"the {options.k_core}-core")
    from graphrec.serving.storage import check_target

    check_target(options.out)  # before the training, not after it
    model = None if options.model is None else _model(options.model)
    print(f"{log.summary()}\n", flush=True)
    rec = _search(log, old, options) if model is None else _fit_one(model, log, old, options)
    rec.save(options.out)
    print(f"\nFitted to all {len(rec.histories.values):,} rows and saved in {options.out}")


def add_items(options: Namespace) -> None:
    """Save a recommender again, with the items of a table."""
    from graphrec.serving.storage import check_target

    old, out = gr.load(options.folder), options.out or options.folder
    check_target(out)
    if out.resolve() == options.folder.resolve():
        _require_whole(out, "name another folder with --out, or use add_items")
    how = {"encoding": options.attributes_encoding, "member": options.attributes_member}
    rec = old.add_items(options.file, options.attributes_id, **how)
    rec.save(out)
    print(f"Added {len(rec.items) - len(old.items):,} items and saved in {out}")


def recommend(options: Namespace) -> None:
    """Write lists that a spreadsheet shows as text and ``read`` gives back unchanged."""
    if options.out is not None:
        output.check_replaceable(options.out)
    rec = gr.load(options.folder)
    how = {"k": options.k, "exclude_seen": _exclude_seen(options), "unknown": options.unknown}
    how |= {"where": options.where, "diversity": options.diversity}
    if options.items is None:
        lists = rec.recommend(options.users, **how)
    else:
        lists = rec.recommend_for({"visitor": options.items}, **how)
    output.write(lists, options.out)


def evaluate(options: Namespace) -> None:
    """Print the scores of a saved recommender on a file."""
    rec = gr.load(options.folder)
    how = options.k or 20, options.metric, _exclude_seen(options)
    print(gr.evaluate(rec, inputs.log(options, rec), *how, target=options.target))


def forget(options: Namespace) -> None:
    """Save a recommender again, without some users and items."""
    if not (options.users or options.items):
        raise ValueError("name whom or what to forget, with --user or --item")
    old = gr.load(options.folder)
    _require_whole(options.folder, "use forget")
    rec = old.forget(options.users, options.items)
    rec.save(options.folder)
    users, items = (_count(old, role) - _count(rec, role) for role in ("user", "item"))
    rows = len(old.histories.values) - len(rec.histories.values)
    print(f"Erased from {options.folder}: users {users:,}, items {items:,}, rows {rows:,}")


def serve(options: Namespace) -> None:
    """Answer over HTTP until a signal says to stop."""
    from graphrec import server

    def ready(url: str) -> None:
        print(f"Serving {options.folder} at {url}, with its API at {url}/docs", flush=True)

    checks.on_command_line = False  # The library's messages now go to clients, who have no options.
    server.serve(options.folder, options.host, options.port, device=options.device, ready=ready)


def _require_whole(folder: Path, advice: str) -> None:
    """Loaded without its code, such a model is only vectors. Saving those would lose the rest."""
    from graphrec.serving.storage import holds_own_code

    if holds_own_code(folder):
        raise ValueError(
            f"the model in {folder} has a class or layers of your own, which saving over it would "
            f"lose: {advice} in Python, after load(path, model=...)"
        )


def _count(rec: "Recommender", role: str) -> int:
    """Those who are known by rows or by attributes."""
    known, table = rec.users if role == "user" else rec.items, rec.catalogue.attributes(role)
    return len(known) + (int((known.numbers(table.ids) < 0).sum()) if table else 0)


def _exclude_seen(options: Namespace) -> bool | None:
    return None if options.include_seen is None else not options.include_seen


def _model(name: str) -> "Model":
    """The model of this name, whatever its case and hyphens, with its default settings."""
    from graphrec import models

    names = [known for known in models.__all__ if not known.endswith(("Model", "Blend"))]
    wanted = name.lower().replace("-", "").replace("_", "")
    for known in names:
        if known.lower() == wanted:
            return getattr(models, known)()
    raise ValueError(f"unknown model {name!r}: choose from {', '.join(names)}")


def _search(log: Interactions, old: "Recommender | None", options: Namespace) -> "Recommender":
    how = {
        name: getattr(options, name) for name in ("repeats", "target", "horizon", "seed", "device")
    }
    rec = gr.auto(log, options.task, options.budget, warm_start=old, **how)
    print(rec)
    return rec


def _fit_one(
    model: "Model", log: Interactions, old: "Recommender | None", options: Namespace
) -> "Recommender":
    """Fit twice with the same settings: without some rows, to score on them, and then on all."""
    from graphrec.data.task import Task
    from graphrec.training.holdout import aim_for, hold_out, without_repeats

    limit = None if options.budget is None else checks.positive("--budget", options.budget)
    how = {
        name: getattr(options, name) for name in ("repeats", "target", "epochs", "seed", "device")
    }
    if options.repeats is None and isinstance(model, gr.BuyAgain):
        how["repeats"] = True
    if options.horizon is not None and isinstance(model, gr.Ranker):
        model = model.altered({"horizon": options.horizon})
    if old is not None:
        print("No scores: the warm start may have seen whatever could be held out")
        return gr.fit(model, log, time_limit=limit, warm_start=old, **how)
    aim = aim_for(log, options.task, options.horizon, "next-item" if model.needs_time else "top-n")
    task, limit = Task(bool(how["repeats"]), options.target).checked(log), limit and limit / 2
    train, test = hold_out(log, aim, task, options.seed, log.num_users, options.horizon)
    test = task.answers(without_repeats(test, train, task))
    if len(test) and (train.users.numbers(test.users) >= 0).any():
        name, rec = type(model).__name__, gr.fit(model, train, time_limit=limit, **how)
        _print_scores(name, rec, train, test, f" ({aim})")
    else:
        print(f"No scores: for the task {aim}, no known user's new item could be held out")
    return gr.fit(model, log, time_limit=limit, **how)


def _print_scores(
    name: str, rec: "Recommender", seen: Interactions, test: Interactions, note: str = ""
) -> None:
    rules = [gr.Popularity(), *([gr.BuyAgain()] if rec.repeats or rec.target else [])]
    task: dict[str, Any] = {"repeats": rec.repeats, "target": rec.target}
    recs = {name: rec} | {type(rule).__name__: gr.fit(rule, seen, **task) for rule in rules}
    reports = {name: gr.evaluate(rec, test) for name, rec in recs.items()}
    table = pd.DataFrame({name: report.scores for name, report in reports.items()}).T
    print(
        f"Scores on {len(test):,} held-out rows{note}",
        table.to_string(float_format="{:.4f}".format),
        *reports[name].notes(),
        sep="\n",
        flush=True,
    )
