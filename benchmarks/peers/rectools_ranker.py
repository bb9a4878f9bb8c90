"""RecTools' two-stage model with CatBoost, in RecTools' environment.

Its own first-stage models know nothing of decay, and its EASE inverts an items x items matrix. So
it gets the benchmark's rules as first-stage models, and their counts as features.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoostRanker
from rectools import Columns
from rectools.dataset import Dataset
from rectools.model_selection import Splitter
from rectools.models import ranking
from rectools.models.base import ModelBase
from rectools.models.ranking.candidate_ranking import NegativeSamplerBase

from benchmarks import timing
from benchmarks.future import rules

HALF_LIVES = 0.05, 0.25, 1, 4, np.inf
#: Inverting a larger matrix would take most of the time, for items that are seldom listed.
EASE_LIMIT = 4000


class Shared:
    """The history and the EASE solutions of the latest data set, so that each is made once."""

    def __init__(self, unit: pd.Timedelta, threads: int) -> None:
        self.unit, self.threads, self.dataset = unit, threads, None

    def of(self, dataset: Dataset) -> "Shared":
        if dataset is not self.dataset:
            frame, self.dataset = dataset.interactions.df, dataset
            numbers = (frame[key].to_numpy(np.int64) for key in Columns.UserItem)
            self.history = rules.History(*numbers, frame[Columns.Datetime], self.unit)
            self.ease = cache(partial(rules.Ease, self.history, limit=EASE_LIMIT))
        return self


class Rule(ModelBase):
    """A first-stage model. Its scores are over the mean of the user's best 20."""

    def __init__(self, shared: Shared, make: Callable[[Shared], rules.Scorer]) -> None:
        super().__init__()
        self.shared, self.make = shared, make

    def _fit(self, dataset: Dataset) -> None:
        self.scorer = self.make(self.shared.of(dataset))

    def _recommend_u2i(self, users: Any, dataset: Dataset, k: int, hide: bool, *_: Any) -> Any:
        shared = self.shared.of(dataset)
        items, scores = shared.history.top(self.scorer, users, k, not hide, shared.threads)
        shown = np.isfinite(scores)
        scores /= np.abs(np.where(shown, scores, 0)[:, :20]).mean(1, keepdims=True) + 1e-20
        return users[shown.nonzero()[0]], items[shown], scores[shown]


class Counts(ranking.CandidateFeatureCollector):
    """Decayed counts, ages and repeat rates of the user, the item and the pair."""

    def __init__(self, shared: Shared) -> None:
        self.shared = shared

    def collect_features(self, useritem: pd.DataFrame, dataset: Dataset, fold_info: Any) -> Any:
        history, features = self.shared.of(dataset).history, {}
        user = dataset.user_id_map.convert_to_internal(useritem[Columns.User])
        item = dataset.item_id_map.convert_to_internal(useritem[Columns.Item])
        pair = pd.Index(history.keys).get_indexer(user * history.shape[1] + item)
        for name, places in {"user": user, "item": item, "pair": pair}.items():
            if name == "pair" and pair.max() < 0:
                continue
            groups = getattr(history, name)
            columns = {f"count {half}": history.counts(groups, half) for half in HALF_LIVES}
            rows = columns["count inf"]
            if name == "item":  # Shares mean the same at every cut-off.
                columns = {key: counts / counts.sum() for key, counts in columns.items()}
                columns["trend"] = columns["count 0.25"] / columns["count 4"]
            if name != "pair":
                columns["distinct"] = np.bincount(getattr(history, f"pair_{name}"))
                columns["repeat rate"] = rows / columns["distinct"]
            columns |= {"first": history.ages(groups, "max"), "last": history.ages(groups, "min")}
            for key, values in columns.items():
                features[f"{name} {key}"] = np.append(values, np.nan).astype(np.float32)[places]
        return useritem.assign(**features)


class Negatives(NegativeSamplerBase):
    """About ``count`` for each user. Users with no positive teach a ranking loss nothing."""

    def __init__(self, count: int) -> None:
        self.count, self.random = count, np.random.default_rng(0)

    def sample_negatives(self, train: pd.DataFrame) -> pd.DataFrame:
        targets = train.groupby(Columns.User)[Columns.Target]
        drawn = self.random.random(len(train)) * targets.transform("size") < self.count
        return train[(targets.transform("max") > 0) & (drawn | (train[Columns.Target] > 0))]


class LastRows(Splitter):
    """One fold: the last ``rows`` rows of a log that is in the order of time."""

    def __init__(self, rows: int, repeats: bool) -> None:
        super().__init__(filter_already_seen=not repeats)
        self.rows = rows

    def start(self, times: pd.Series) -> int:
        return int(times.searchsorted(times.iloc[-self.rows]))

    def _split_without_filter(self, interactions: Any, *_: Any) -> Iterator[Any]:
        times = interactions.df[Columns.Datetime]
        yield *np.split(np.arange(len(times)), [self.start(times)]), {}


class SeveralCuts(ranking.CandidateRankingModel):
    """RecTools learns from one window. This joins its training tables of several."""

    def __init__(self, cuts: int, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.cuts = cuts

    def get_train_with_targets_for_reranker(self, dataset: Dataset) -> pd.DataFrame:
        tables = []
        for cut in range(self.cuts):
            if cut:
                start = self.splitter.start(dataset.interactions.df[Columns.Datetime])
                dataset = dataset.filter_interactions(np.arange(start))
            table = super().get_train_with_targets_for_reranker(dataset)
            tables.append(table.assign(**{Columns.User: table[Columns.User] * self.cuts + cut}))
        return pd.concat(tables, ignore_index=True)


def run(
    rows: str,
    repeats: bool,
    threads: int,
    cuts: int,
    candidates: int,
    negatives: int,
    catboost: Any,
) -> dict[str, Any]:
    """Fit to the arrays ``user``, ``item`` and ``time``, and list 20 items for those ``asked``."""
    data = np.load(rows)
    times = pd.Series(data["time"].astype("datetime64[ns]"))
    frame = {Columns.User: data["user"], Columns.Item: data["item"], Columns.Datetime: times}
    dataset = Dataset.construct(pd.DataFrame(frame | {Columns.Weight: 1.0}))
    splitter = LastRows(len(times) // 9, repeats)
    shared = Shared(times.iloc[-1] - times.iloc[splitter.start(times)], threads)

    makers = [lambda s: rules.popular(s.history, 0.25)]
    makers += [lambda s: rules.buy_again(s.history, 4)] if repeats else []
    for solution in (8, 500), (0.5, 100):
        makers += [lambda s, a=solution, b=memory: s.ease(*a).asked(b) for memory in (np.inf, 0.5)]
    first = [
        ranking.CandidateGenerator(Rule(shared, one), candidates, True, True) for one in makers
    ]
    trees = CatBoostRanker(**catboost, thread_count=threads, verbose=0, allow_writing_files=False)
    second = ranking.CatBoostReranker(trees)
    model = SeveralCuts(cuts, first, splitter, second, Negatives(negatives), Counts(shared))

    _, fitting = timing.once(lambda: model.fit(dataset))
    lists, listing = timing.once(lambda: model.recommend(data["asked"], dataset, 20, not repeats))
    lists = lists.rename(columns={Columns.User: "user", Columns.Item: "item"})
    result = {"fit_seconds": fitting, "list_seconds": listing}
    return result | {"lists": lists[["user", "item", "rank"]].to_dict("list")}
