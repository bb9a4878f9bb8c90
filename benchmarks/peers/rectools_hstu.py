"""RecTools' HSTU, in RecTools' own environment."""

from typing import Any

import pandas as pd
from pytorch_lightning import Trainer
from rectools.dataset import Dataset
from rectools.models import HSTUModel

from benchmarks import timing
from benchmarks.peers.rectools import Clock


def _trainer(steps: int, precision: Any) -> Trainer:
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
    return Trainer(
        accelerator="cpu", max_steps=steps, precision=precision, callbacks=[Clock()], **quiet
    )


def epoch(rows: str, size: dict[str, Any], batch: int, precision: str) -> dict[str, Any]:
    """An epoch under the full softmax, from steps that all cost alike as histories are padded."""
    frame = pd.read_csv(rows, parse_dates=["time"]).assign(weight=1.0)
    names = {"user": "user_id", "item": "item_id", "time": "datetime"}
    runs = max(128 // batch, 1)
    model = HSTUModel(
        n_factors=size["dim"],
        n_blocks=size["layers"],
        n_heads=size["heads"],
        session_max_len=size["max_len"],
        dropout_rate=size["dropout"],
        batch_size=batch,
        get_trainer_func=_trainer,
        get_trainer_func_kwargs={"steps": runs + 1, "precision": precision},
    )
    trainer = model.fit(Dataset.construct(frame.rename(columns=names))).fit_trainer
    ends = next(one for one in trainer.callbacks if isinstance(one, Clock)).ends
    step = {"seconds": (ends[-1] - ends[0]) / runs, "runs": runs}
    return timing.per_epoch(step, trainer.num_training_batches)
