"""Encoders of the caller's own, on padded batches and on packed ones."""

import pandas as pd
import pytest
import torch
from torch import nn

import graphrec as gr
from graphrec.data.feedback import Query
from graphrec.data.ragged import Ragged
from graphrec.models.sequential.packing import visible


def model_of(encoder, max_len=20):
    class Own(gr.SequenceModel):
        def make_encoder(self):
            return encoder()

    return Own(8, max_len)


def lstm(**settings):
    return gr.Padded(nn.LSTM(8, 8, **{"batch_first": True} | settings))


class Applied(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def packed_mean(x, age, at):
    weights = visible(age, causal=True).float()
    return ((weights / weights.sum(2, keepdim=True)) @ x.view(*age.shape, -1)).flatten(0, 1)[at]


def reshaped(x, age, at):
    return x.view(*age.shape, -1).cumsum(1).flatten(0, 1)[at]


def test_a_padded_encoder_scores_as_it_does_on_each_history_alone(tiny):
    model = gr.fit(model_of(lstm), tiny[0], epochs=1, device="cpu").model
    histories = [[0, 1], list(range(25)), [7], [3, 3, 9, 4, 2], [5, 6, 8], [2] * 17]
    alone = [model.encoder.module(model.items.weight[h[-20:]])[0][-1] for h in histories]
    found = model.user_vectors(Query.anonymous(Ragged.from_lists(histories)))
    torch.testing.assert_close(found, torch.stack(alone))


def test_a_padded_encoder_trains_as_its_packed_twin_does(tiny):
    def mean(x):
        assert x.shape[1] <= 5
        return x.cumsum(1) / torch.arange(1, x.shape[1] + 1, device=x.device)[:, None]

    encoders = (lambda: gr.Padded(Applied(mean)), lambda: Applied(packed_mean))
    padded, packed = (gr.fit(model_of(one, 5), tiny[0], epochs=2, lr=0.01) for one in encoders)
    assert padded.history["loss"].is_monotonic_decreasing
    torch.testing.assert_close(padded.model.catalogue, packed.model.catalogue, rtol=0, atol=1e-3)


def test_a_padded_encoder_is_saved_and_serves_visitors(tiny, tmp_path):
    rec, visitor = gr.fit(model_of(lstm), tiny[0], epochs=1, device="cpu"), {"new": [3, 5]}
    rec.save(tmp_path)
    loaded = gr.load(tmp_path, model=model_of(lstm), device="cpu")
    pd.testing.assert_frame_equal(loaded.recommend_for(visitor), rec.recommend_for(visitor))


@pytest.mark.parametrize(
    ("encoder", "cause"),
    [
        (lambda: Applied(reshaped), "mixes users"),
        (lambda: lstm(batch_first=False), "mixes users"),
        (lambda: gr.Padded(nn.GRU(8, 4, batch_first=True, bidirectional=True)), "peeks"),
        (lambda: gr.Padded(Applied(lambda x: x.sum(1))), "a state for each position"),
    ],
)
def test_a_faulty_encoder_is_refused(encoder, cause, tiny):
    with pytest.raises(ValueError, match=cause):
        gr.fit(model_of(encoder), tiny[0], epochs=1)
