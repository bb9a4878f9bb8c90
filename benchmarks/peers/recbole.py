"""RecBole, in its own environment. Its steps run without its trainer's logging, on fused Adam."""

import copy
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.utils import get_model, get_trainer
from recbole.utils.case_study import full_sort_topk

from benchmarks import timing
from benchmarks.peers import trimming

#: Each model's name in graphrec, and in RecBole with the settings that make the two alike.
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "MF": ("BPR", {}),
    "LightGCN": ("LightGCN", {"n_layers": 3}),
    "NGCF": ("NGCF", {"message_dropout": 0.0}),
    "GCMC": ("GCMC", {"gcn_output_dim": 64, "dropout_prob": 0.0}),
    "EASE": ("EASE", {}),
    "Popularity": ("Pop", {}),
    "SASRec": ("SASRec", {}),
    "GRU4Rec": ("GRU4Rec", {}),
    "BERT4Rec": ("BERT4Rec", {}),
    "S3Rec": ("S3Rec", {"train_stage": "finetune", "item_attribute": "kind", "loss_type": "CE"}),
}
GRAPH = ("LightGCN", "NGCF", "GCMC")
SEQUENTIAL = ("SASRec", "GRU4Rec", "BERT4Rec", "S3Rec")
_COLUMNS = {"user": "user_id:token", "item": "item_id:token", "time": "timestamp:float"}
_LAST_OUT = {"split": {"LS": "valid_and_test"}, "order": "TO"}


def _write(rows: str) -> None:
    frame, folder = pd.DataFrame(dict(np.load(rows))), Path("log")
    frame["time"] = frame["time"].rank(method="first")  # RecBole keeps times in float32.
    folder.mkdir()
    held = 1 if (frame["part"] == 1).any() else 2
    for name, parts in {"": [0, 1, 2], ".train": [0], ".valid": [held], ".test": [2]}.items():
        part = frame[frame["part"].isin(parts)][list(_COLUMNS)].rename(columns=_COLUMNS)
        part.to_csv(folder / f"log{name}.inter", sep="\t", index=False)
    items = frame["item"].unique()
    kinds = pd.DataFrame({"item_id:token": items, "kind:token_seq": items % 20})
    kinds.to_csv(folder / "log.item", sep="\t", index=False)


def _config(name: str, **changes: Any) -> Config:
    model, settings = MODELS[name]
    columns = {"inter": ["user_id", "item_id", "timestamp"]}
    settings = settings | {"data_path": ".", "use_gpu": False, "train_batch_size": 2048}
    if name in SEQUENTIAL:
        settings |= {"eval_args": _LAST_OUT, "train_neg_sample_args": None, "eval_batch_size": 256}
        settings["train_batch_size"] = 256  # A row costs the same from 128 to 1,024 at least.
        columns |= {"item": ["item_id", "kind"]} if name == "S3Rec" else {}
    else:
        # This batch size counts scores, and by default would rank one user at a time.
        settings |= {"benchmark_filename": ["train", "valid", "test"], "eval_batch_size": 2**22}
    return Config(model, "log", config_dict=settings | {"load_col": columns} | changes)


class Trimmed:
    """The trimmed loss of a graph model from its own layers, without dropout, as in ``MODELS``."""

    def __init__(self, name: str, model: Any) -> None:
        self.model, self.loss = model, getattr(self, name.lower())
        matrix = (model.Graph if name == "GCMC" else model.norm_adj_matrix).coalesce()
        self.neighbours = trimming.Neighbours(matrix.indices(), matrix.values(), len(matrix))

    def __call__(self, batch: Any) -> torch.Tensor:
        model = self.model
        items = (batch[key] + model.n_users for key in (model.ITEM_ID, model.NEG_ITEM_ID))
        return self.loss(*trimming.distinct(batch[model.USER_ID], *items))

    def lightgcn(self, nodes: torch.Tensor, deal: Any) -> torch.Tensor:
        model, x = self.model, self.model.get_ego_embeddings()
        u, i, j = deal(self.neighbours.light(x, model.n_layers, nodes))
        penalty = model.reg_loss(*deal(x.index_select(0, nodes)), require_pow=model.require_pow)
        return model.mf_loss((u * i).sum(1), (u * j).sum(1)) + model.reg_weight * penalty

    def ngcf(self, nodes: torch.Tensor, deal: Any) -> torch.Tensor:
        model, x = self.model, self.model.get_ego_embeddings()
        levels = [x.index_select(0, nodes)]
        for layer in model.GNNlayers:
            last = layer is model.GNNlayers[-1]
            own, sums = (levels[-1], self.neighbours(x, nodes)) if last else (x, self.neighbours(x))
            x = layer.linear(own + sums) + layer.interActTransform(own * sums)
            x = F.normalize(F.leaky_relu(x, 0.2))
            levels.append(x if last else x.index_select(0, nodes))
        u, i, j = deal(torch.cat(levels, dim=1))
        penalty = model.reg_weight * model.reg_loss(u, i, j)
        return model.mf_loss((u * i).sum(1), (u * j).sum(1)) + penalty

    def gcmc(self, nodes: torch.Tensor, deal: Any) -> torch.Tensor:
        model, encoder = self.model, self.model.GcEncoder
        x = self.neighbours(encoder.weights_u[0], nodes)
        u, i, j = deal(encoder.dense_layer_u(x.relu()))
        places = torch.arange(2 * len(u))
        logits = model.BiDecoder(u, torch.cat([i, j]), places % len(u), places)
        return model.loss_function(logits, (places < len(u)).long())


class Run:
    """One model with its data."""

    def __init__(self, name: str, loaders: Any = None) -> None:
        self.config = config = _config(name)
        self.train, _, self.test = loaders or data_preparation(config, create_dataset(config))
        self.loaders, kind = (self.train, None, self.test), get_model(config["model"])
        if name == "S3Rec":  # Its last stage starts from a file of pre-trained weights.
            config["train_stage"], config["pre_model_path"] = "pretrain", "start.pth"
            torch.save({"state_dict": kind(config, self.train.dataset).state_dict()}, "start.pth")
            config["train_stage"] = "finetune"
        self.model, self.setup = timing.once(lambda: kind(config, self.train.dataset))
        self.losses = {"whole": self.model.calculate_loss}
        if name in GRAPH:
            self.losses["trimmed"] = Trimmed(name, self.model)

    def steps(self, runs: int, form: str = "whole", bfloat16: bool = False) -> dict[str, Any]:
        adam = torch.optim.Adam(self.model.parameters(), fused=True)

        def step(batch: Any) -> None:
            adam.zero_grad()
            with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
                loss = self.losses[form](batch)
            (sum(loss) if isinstance(loss, tuple) else loss).backward()
            adam.step()

        self.model.train()
        return timing.steps(step, chain.from_iterable(repeat(self.train)), runs)

    def epoch(self, runs: int) -> dict[str, Any]:
        """In the fastest form."""
        forms = (self.steps(runs, form) for form in self.losses)
        return timing.per_epoch(min(forms, key=lambda side: side["seconds"]), len(self.train))

    @torch.no_grad()
    def top(self, batch: Any, k: int = 10) -> None:
        inputs, seen = batch[:2]
        scores = self.model.full_sort_predict(inputs).view(len(inputs), -1)
        if seen is not None:
            scores[seen] = -torch.inf
        scores.topk(k)

    def lists(self) -> dict[str, Any]:
        """The top 10 of all users, from a sample of the batches, and of one."""
        self.model.eval()
        sample = timing.steps(self.top, chain.from_iterable(repeat(self.test)), 4)
        return {
            "all": timing.per_epoch(sample, len(self.test)) | {"note": "from 4 batches of users"},
            "one": timing.repeated(lambda: full_sort_topk([1], self.model, self.test, 10)),
        }


def step(rows: str, model: str, form: str, runs: int, bfloat16: bool = False) -> dict[str, Any]:
    """A training step with batches of 2,048, 64 wide."""
    _write(rows)
    return Run(model).steps(runs, form, bfloat16) | {"gib": timing.peak_gib()}


def disagreement(rows: str, model: str) -> float:
    """How far the two forms differ on one batch."""
    _write(rows)
    run = Run(model)
    batch = next(iter(run.train))
    return trimming.disagreement(run.model, *(partial(f, batch) for f in run.losses.values()))


def graph_epochs(rows: str) -> dict[str, Any]:
    """An epoch of each graph model."""
    _write(rows)
    return {f"fit, one epoch ({name})": Run(name).epoch(10) for name in GRAPH}


def sasrec(rows: str) -> dict[str, Any]:
    """An epoch of SASRec and its lists. RecBole makes a row of each prefix, and hides nothing."""
    _write(rows)
    run = Run("SASRec")
    return {"epoch": run.epoch(16)} | run.lists()


def sweep(rows: str) -> dict[str, Any]:
    """The calls that RecBole shares with graphrec."""
    _write(rows)
    return _data_calls() | _model_calls()


def _data_calls() -> dict[str, Any]:
    whole = _config("MF", benchmark_filename=None)
    data, result = create_dataset(whole), {}
    result["read"] = timing.repeated(lambda: create_dataset(whole))
    core = dict.fromkeys(("user_inter_num_interval", "item_inter_num_interval"), "[5,inf)")
    splits = {
        "split.per_user": {"split": {"RS": [7, 1, 2]}, "order": "RO", "group_by": "user"},
        "split.leave_last_out": _LAST_OUT,
        "split.by_time": {"split": {"RS": [7, 1, 2]}, "order": "TO", "group_by": "none"},
    }
    for name, changes in {
        "k_core": core,
        **{n: {"eval_args": s} for n, s in splits.items()},
    }.items():
        own = copy.deepcopy(data)
        own.config = _config("MF", benchmark_filename=None, **changes)
        call = own._filter_by_inter_num if name == "k_core" else own.build
        result[name] = {"seconds": timing.once(call)[1], "runs": 1}
    return result | {"to_csr": timing.repeated(lambda: own.inter_matrix("csr"))}


def _model_calls() -> dict[str, Any]:
    result, shared = {}, {}
    for name in (name for name in MODELS if name not in GRAPH):
        # Models that read the same form of data share it, which is slow to make.
        form = name if name in ("BERT4Rec", "S3Rec") else name in SEQUENTIAL
        run = Run(name, shared.get(form))
        shared[form] = run.loaders
        if name == "EASE":
            result["fit (EASE)"] = {"seconds": run.setup, "runs": 1}
        elif name == "Popularity":
            counting = map(run.model.calculate_loss, run.train)
            result["fit (Popularity)"] = {
                "seconds": timing.once(partial(list, counting))[1],
                "runs": 1,
            }
        else:
            result[f"fit, one epoch ({name})"] = run.epoch(3)
        if name in ("MF", "EASE", "SASRec"):
            lists = run.lists()
            result[f"recommend, all users ({name})"] = lists["all"]
            result[f"recommend, one user ({name})"] = lists["one"]
        if name == "MF":
            result |= _trainer_calls(run)
    return result


def _trainer_calls(run: Run) -> dict[str, Any]:
    trainer = get_trainer(run.config["MODEL_TYPE"], run.config["model"])(run.config, run.model)
    trainer.eval_collector.data_collect(run.train)
    calls = {
        "evaluate (MF)": lambda: trainer.evaluate(run.test, load_best_model=False),
        "save (MF)": lambda: trainer._save_checkpoint(0, verbose=False),
    }
    return {name: timing.repeated(call) for name, call in calls.items()}
