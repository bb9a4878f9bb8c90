"""Saves tiny models with the installed graphrec, for every later version to open.

    python tests/serving/formats/record.py tests/serving/formats/version-N.zip

Run it once for each released format, at the release. Each folder in the archive has a file
``expected.json`` with what the model answered when it was saved.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd
from torch_geometric.nn import SAGEConv

import graphrec as gr

SEQUENCE = {"dim": 4, "layers": 1, "max_len": 6}


def answers(rec):
    """Every kind of answer, as JSON holds it. Lists are whole, so ties cannot change them."""
    users, items = rec.users.ids.tolist(), rec.items.ids.tolist()
    frames = {
        "recommend": rec.recommend([*users[:3], users[-1]], k=100),
        "recommend_for": rec.recommend_for({"visitor": items[2:5]}, k=100),
        "similar": rec.similar(items[:1], k=100),
        "explain": rec.explain(users[0], items[0]),
    }
    return {name: frame.to_dict("list") for name, frame in frames.items()}


def recommenders():
    log = gr.datasets.synthetic(num_users=24, num_items=18, num_interactions=150, seed=4)
    frame = log.to_frame()
    wide = gr.datasets.synthetic(num_users=12, num_items=30, num_interactions=100, seed=5)
    described = log.with_attributes(pd.DataFrame({"item": range(18), "shelf": [*"abc"] * 6}))
    models = {
        "Popularity": gr.Popularity(),
        "EASE": gr.EASE(),
        "EASE-iterative": gr.EASE(solver="iterative"),
        "ChebyCF": gr.ChebyCF(),
        "GFCF": gr.GFCF(),
        "TransitionGraph": gr.TransitionGraph(),
        "TransitionGraph-iterative": gr.TransitionGraph(solver="iterative"),
        "TransitionGraph-sparse": gr.TransitionGraph(solver="sparse"),
        "MF": gr.MF(4),
        "AttentiveGCN": gr.AttentiveGCN(4, attention_dim=2),
        "HOPRec": gr.HOPRec(4),
        "NGCF": gr.NGCF(4, layers=2),
        "GCMC": gr.GCMC(4),
        "PinSage": gr.PinSage(4, multi_task=True),
        "LightGCN": gr.LightGCN(4, multi_task=True, task_weights="learned"),
        "XSimGCL": gr.XSimGCL(4),
        "GraphModel": gr.GraphModel([SAGEConv(4, 4)], dim=4),
        "SASRec": gr.SASRec(**SEQUENCE),
        "GRU4Rec": gr.GRU4Rec(4, 4, max_len=6),
        "BERT4Rec": gr.BERT4Rec(**SEQUENCE),
        "CL4SRec": gr.CL4SRec(**SEQUENCE),
        "DuoRec": gr.DuoRec(**SEQUENCE),
    }
    yield from ((name, gr.fit(model, log, epochs=3)) for name, model in models.items())
    yield "EASE-wide", gr.fit(gr.EASE(), wide)
    yield "S3Rec", gr.fit(gr.S3Rec(**SEQUENCE), described, epochs=3)
    yield "indexed", gr.fit(gr.MF(4), log, epochs=3).with_index(breadth=4)

    members = [gr.Popularity(), gr.EASE(), gr.MF(4), gr.SASRec(**SEQUENCE)]
    yield "Blend", gr.fit(gr.Blend(members, [1, 2, 3, 4]), log, epochs=3)

    dates = pd.to_datetime(frame["time"], unit="s", utc=True).dt.tz_convert("Europe/Paris")
    named = frame.assign(user="u" + frame["user"].astype(str), time=dates)
    early, late = (gr.Interactions(part, time="time") for part in (named[:130], named[130:]))
    yield "updated", gr.fit(gr.AttentiveGCN(4, attention_dim=2), early, epochs=3).update(late)
    mixed = frame.assign(item=[n if n % 2 else f"é{n}" for n in frame["item"]])
    yield "untimed", gr.fit(gr.EASE(), gr.Interactions(mixed))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name, rec in recommenders():
            rec.save(folder := Path(scratch, name))
            (folder / "expected.json").write_text(json.dumps(answers(gr.load(folder))))
        shutil.make_archive(sys.argv[1].removesuffix(".zip"), "zip", scratch)
