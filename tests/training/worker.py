"""The script that ``test_distributed`` starts under ``torchrun``, and also runs alone."""

import os
import sys
from pathlib import Path

import graphrec as gr
from graphrec.training import checkpoint

RUNS = {
    "softmax": (gr.AttentiveGCN(8, dropout=0), {"batch_size": 13}),
    "sam": (gr.LightGCN(8), {"loss": "bpr", "sam": 0.1, "batch_size": 99}),
    "large": (gr.AttentiveGCN(8, dropout=0), {"large": True, "sam": 0.1}),
    "sequence": (gr.SASRec(dim=8, dropout=0), {"batch_size": 13}),
}


def fit(name, **more):
    train, val, _ = gr.split.leave_last_out(gr.datasets.synthetic(40, 30, 360, seed=1))
    model, arguments = RUNS[name]
    return gr.fit(model, train, val, epochs=4, lr=1e-3, device="cpu", **arguments, **more)


def blend():
    """A blend that holds out its own rows and refits."""
    log = gr.datasets.synthetic(40, 30, 360, seed=1)
    model = gr.Blend([gr.EASE(), gr.MF(8, dropout=0)])
    return gr.fit(model, log, epochs=2, lr=1e-3, device="cpu")


def main(folder, dies):
    def on_epoch(row):
        if os.environ["RANK"] == "1":
            if dies and row["epoch"] == 2:
                os._exit(1)
            with (folder / "epochs").open("a") as file:
                file.write(f"{row['epoch']}")

    checkpoint.MAX_SHARE = 1e9
    for name in RUNS:
        fit(name, checkpoint=folder / f"{name}-state", on_epoch=on_epoch).save(folder / name)
    blend().save(folder / "blend")
    # Workers on different schedules must not wait for one another.
    gr.auto(gr.datasets.synthetic(40, 30, 360), budget=0.01 + int(os.environ["RANK"]), device="cpu")


if __name__ == "__main__":
    main(Path(sys.argv[1]), dies=sys.argv[2] == "dies")
