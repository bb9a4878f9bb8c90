"""``check_model`` names each planted fault. ``test_contract.py`` has the models that pass."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import graphrec as gr


class Counting(gr.Model):
    """Items that the same users have had."""

    def build(self, sizes):
        self.register_buffer("together", torch.zeros(sizes.num_items, sizes.num_items))

    def start(self, data, recipe):
        had = self.matrix(data.histories)
        self.together = F.normalize(had.T @ had)

    def matrix(self, rows):
        had = torch.zeros(len(rows), len(self.together))
        return had.index_put_((rows.rows, rows.values), torch.tensor(1.0))

    def scores(self, query):
        return self.matrix(query.histories) @ self.together


def scoring(change):
    return type("Own", (Counting,), {"scores": lambda *a: change(Counting.scores(*a))})()


class Unregistered(Counting):
    def __init__(self):
        super().__init__()
        self.factor = 1 + torch.rand(120)

    def scores(self, query):
        return self.factor * super().scores(query)


class Unsaved(Counting):
    def build(self, sizes):
        self.register_buffer("together", torch.eye(sizes.num_items), persistent=False)


class Encoder(nn.Module):
    def __init__(self, formula):
        super().__init__()
        self.formula, self.gate, self.norm = (
            formula,
            nn.Parameter(torch.zeros(())),
            nn.BatchNorm1d(16),
        )

    def forward(self, x):
        return self.formula(self, x)


def encoding(formula):
    class Own(gr.SequenceModel):
        def make_encoder(self):
            return gr.Padded(Encoder(formula))

    return Own(16)


def convolving(formula):
    return gr.GraphModel([type("Own", (gr.nn.Conv,), {"convolve": formula})()], dim=16)


def centred(conv, x, block):
    means = conv.gather(x, block, block.mean_weights)
    return means - means.mean(0)


class Detached(gr.MF):
    def readout(self, levels):
        return levels[0].detach() + 0 * levels[0]


FAULTS = {
    "scores centred over the batch": (lambda: scoring(lambda s: s - s.mean(0)), "mixes users"),
    "a layer centred over the batch": (lambda: convolving(centred), "mixes users"),
    "batch norm": (
        lambda: encoding(lambda m, x: m.norm(x.flatten(0, 1)).view_as(x)),
        "mixes users",
    ),
    "a mean over all positions": (lambda: encoding(lambda _, x: x + x.mean(1, True)), "peeks"),
    "a gate that opens": (lambda: encoding(lambda m, x: x + m.gate * x.roll(-1, 1)), "peeks"),
    "no gradient": (lambda: Detached(16), "does not learn: its training loss"),
    "input ignored": (lambda: encoding(lambda _, x: 0 * x + 1), "does not learn: its HR"),
    "a wrong sign": (lambda: scoring(torch.neg), "does not learn: .* chance"),
    "constant scores": (lambda: scoring(torch.zeros_like), "does not learn: .* same score"),
    "NaN": (lambda: scoring(lambda s: (s - 1).log()), "NaN"),
    "dropout left on": (lambda: scoring(F.dropout), "in each call"),
    "a plain attribute": (Unregistered, "changes when saved"),
    "a buffer that is not saved": (Unsaved, "changes when saved"),
}


@pytest.mark.parametrize(("make", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        gr.check_model(make(), epochs=8, lr=0.01)


@pytest.mark.parametrize("make", [Counting, lambda: encoding(lambda _, x: x), lambda: gr.MF(16)])
def test_those_models_pass_without_their_faults(make):
    rec = gr.check_model(make(), epochs=8, lr=0.01)
    assert len(rec.recommend(0, k=3)) == 3
