"""A model serves the scores that a loss of the caller's own has trained."""

from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F
from pandas.testing import assert_frame_equal

import graphrec as gr
from graphrec.data.feedback import Query
from graphrec.data.ragged import Ragged

VISITORS = {"visitor": [3, 5, 8], "other": [1]}
EMBEDS = {
    "unit": lambda x: F.normalize(x, dim=-1),
    "scaled unit": lambda x: 3 * x / (x.norm(dim=-1, keepdim=True) + 1e-8),
    "scaled": lambda x: x / 2,
    "clipped": lambda x: x.renorm(2, 0, 1.0),
    "squashed and narrowed": lambda x: x[:, :5].tanh(),
}


def loss_with(function, base=gr.losses.BPR):
    return type("Own", (base,), {"embed": lambda _, vectors: function(vectors)})()


def assert_serves(rec, function):
    model, history = rec.model, torch.tensor([3, 5, 8])
    with torch.no_grad():
        state = model(history[None], torch.tensor([[2, 1, 0]]), torch.tensor([2]))
        expected = function(model.queries(state)) @ function(model.keys()).T
        found = model.scores(Query.anonymous(Ragged.from_lists([history.tolist(), [1]])))
    torch.testing.assert_close(found[:1], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("base", [gr.losses.BPR, gr.losses.Softmax])
@pytest.mark.parametrize("name", EMBEDS)
def test_a_sequence_model_serves_any_embed(name, base, tiny, tmp_path):
    model, loss = gr.SASRec(8, layers=1), loss_with(EMBEDS[name], base)
    rec = gr.fit(model, tiny[0], epochs=1, loss=loss, device="cpu")
    assert_serves(rec, EMBEDS[name])
    rec.save(tmp_path)
    if name in ("clipped", "squashed and narrowed"):
        with pytest.raises(ValueError, match=r"scored_by\(loss\)"):
            gr.load(tmp_path, model=model)
        loaded = gr.load(tmp_path, model=model.scored_by(loss), device="cpu")
    else:
        loaded = gr.load(tmp_path, device="cpu")
    assert_serves(loaded, EMBEDS[name])
    assert_frame_equal(loaded.recommend(), rec.recommend())


def test_a_loss_can_just_say_cosine(tiny):
    class Angular(gr.losses.BPR):
        cosine = True

    assert_serves(
        gr.fit(gr.SASRec(8), tiny[0], epochs=1, loss=Angular(), device="cpu"), F.normalize
    )


@dataclass(frozen=True)
class InfoNCE(gr.losses.Loss):
    pairwise = False
    temperature: float = 1.0
    length: float = 1.0

    def embed(self, vectors):
        return self.length * F.normalize(vectors)

    def __call__(self, queries, positives, candidates, weights, log_q=None):
        rivals = (queries @ candidates.T / self.temperature).logsumexp(1)
        return weights @ (rivals - (queries * positives).sum(1) / self.temperature)


@pytest.mark.parametrize("loss", [InfoNCE(temperature=0.25), InfoNCE(length=2.0)])
def test_new_users_of_a_graph_model_are_fitted_as_under_the_same_built_in_loss(loss, tiny):
    model = gr.LightGCN(8, layers=1, multi_task=True, task_weights=[1, 3])
    own, built_in = (
        gr.fit(model, tiny[0], epochs=2, loss=one, device="cpu").recommend_for(VISITORS)
        for one in (loss, gr.losses.Softmax(0.25))
    )
    own["score"] /= loss.length**2
    assert_frame_equal(own, built_in, atol=1e-3)
