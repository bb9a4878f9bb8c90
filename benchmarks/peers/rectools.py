"""RecTools, in its own environment."""

import time
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from pytorch_lightning import Callback, Trainer
from rectools import metrics, model_selection, models
from rectools.dataset import Dataset
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks import timing

#: Cross-entropy, 64 wide, 2 blocks, 2 heads, length 50, batches of 256 users.
TRANSFORMER = {"n_factors": 64, "n_blocks": 2, "n_heads": 2, "session_max_len": 50}
TRANSFORMER |= {"loss": "softmax", "dropout_rate": 0.5, "batch_size": 256}


class Clock(Callback):
    """Notes when each step ends."""

    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_train_batch_end(self, *_: Any) -> None:
        self.ends.append(time.perf_counter())


def _trainer(runs: int) -> Trainer:
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
    return Trainer(accelerator="cpu", max_steps=runs + 1, callbacks=[Clock()], **quiet)


def _frames(rows: str) -> list[pd.DataFrame]:
    """Train, test and the whole log."""
    data = np.load(rows)
    times = pd.to_datetime(data["time"], unit="s")
    frame = pd.DataFrame({"user_id": data["user"], "item_id": data["item"], "datetime": times})
    frame["weight"] = 1.0
    return [frame[data["part"] == 0], frame[data["part"] == 2], frame]


def _transformer(kind: Any, data: Dataset, runs: int) -> tuple[Any, dict[str, Any]]:
    """A model after ``runs`` timed steps, which all cost alike since histories are padded."""
    model = kind(get_trainer_func=_trainer, get_trainer_func_kwargs={"runs": runs}, **TRANSFORMER)
    trainer = model.fit(data).fit_trainer
    ends = next(one for one in trainer.callbacks if isinstance(one, Clock)).ends
    step = {"seconds": (ends[-1] - ends[0]) / runs, "runs": runs}
    return model, timing.per_epoch(step, trainer.num_training_batches)


def _lists(model: Any, data: Dataset, budget: float = 0.1) -> dict[str, Any]:
    users = data.user_id_map.external_ids
    sample = cycle(users[::29])
    top = partial(
        model.recommend, dataset=data, k=10, filter_viewed=True, on_unsupported_targets="ignore"
    )
    return {
        "all": timing.repeated(lambda: top(users), budget),
        "one": timing.repeated(lambda: top([next(sample)]), budget),
    }


def sasrec(rows: str) -> dict[str, Any]:
    """An epoch of SASRec, and its top 10 with seen items hidden."""
    data = Dataset.construct(_frames(rows)[0])
    model, epoch = _transformer(models.SASRecModel, data, 8)
    return {"epoch": epoch} | _lists(model, data, 1)


def sweep(rows: str) -> dict[str, Any]:
    """The calls that RecTools shares with graphrec."""
    train, test, frame = _frames(rows)
    data, whole = Dataset.construct(train), Dataset.construct(frame)
    everything = dict.fromkeys(("filter_cold_users", "filter_cold_items"), False)
    everything["filter_already_seen"] = False
    splitters = {
        "split.per_user": model_selection.RandomSplitter(0.2, **everything),
        "split.leave_last_out": model_selection.LastNSplitter(1, **everything),
        "split.by_time": model_selection.TimeRangeSplitter("70D", **everything),
    }

    def parts(splitter: Any) -> list[pd.DataFrame]:
        return [frame.iloc[part] for part in next(splitter.split(whole.interactions))[:2]]

    result = {name: timing.repeated(lambda s=one: parts(s)) for name, one in splitters.items()}
    result["Interactions"] = timing.repeated(lambda: Dataset.construct(frame))
    result["to_csr"] = timing.repeated(whole.get_user_item_matrix)

    threads = max(pool["num_threads"] for pool in threadpool_info())
    with threadpool_limits(1, "blas"):
        als = AlternatingLeastSquares(64, iterations=3, num_threads=threads)
        fitted = {"MF": models.ImplicitALSWrapperModel(als).fit(data)}
    closed = {
        "EASE": models.EASEModel(recommend_n_threads=threads),
        "Popularity": models.PopularModel(),
    }
    for name, model in closed.items():
        result[f"fit ({name})"] = timing.repeated(lambda m=model: m.fit(data))
    fitted["SASRec"], result["fit, one epoch (SASRec)"] = _transformer(models.SASRecModel, data, 2)
    _, result["fit, one epoch (BERT4Rec)"] = _transformer(models.BERT4RecModel, data, 2)
    for name, model in (fitted | closed).items():
        result |= {f"{call} ({name})": side for call, side in _serving(model, data).items()}

    lists = fitted["MF"].recommend(data.user_id_map.external_ids, data, 20, True)
    kinds = metrics.Recall, metrics.NDCG, metrics.HitRate, metrics.Precision, metrics.MRR
    wanted = {kind.__name__: kind(k=20) for kind in (*kinds, metrics.MAP)}
    result["evaluate, given lists"] = timing.repeated(
        lambda: metrics.calc_metrics(wanted, lists, test)
    )
    return result


def _serving(model: Any, data: Dataset) -> dict[str, Any]:
    lists, item = _lists(model, data), data.item_id_map.external_ids[:1]
    return {
        "recommend, all users": lists["all"],
        "recommend, one user": lists["one"],
        "similar": timing.repeated(lambda: model.recommend_to_items(item, data, 10)),
        "save": timing.repeated(lambda: model.save("model.pickle")),
        "load": timing.repeated(lambda: models.load_model("model.pickle")),
    }
