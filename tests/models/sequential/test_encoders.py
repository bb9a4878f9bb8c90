"""Packed encoders against torch's own layers, run on one history at a time."""

import pytest
import torch
from torch import nn

import graphrec as gr
from graphrec.data.feedback import Query, Sizes
from graphrec.data.ragged import Ragged

HISTORIES = [[0, 1], list(range(30)), [7], [3, 3, 9, 4, 2], [5, 6, 8]]
MAX_LEN = 12


def built(name):
    torch.manual_seed(0)
    model = getattr(gr, name)(dim=8, max_len=MAX_LEN)
    model.build(Sizes(5, 30))
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.4)
    model.publish()
    return model.eval()


def vectors(model, histories):
    return model.user_vectors(Query.anonymous(Ragged.from_lists(histories)))


def torch_transformer(encoder, x, causal):
    x = encoder.norm(x + encoder.positions[: len(x)].flip(0))
    mask = nn.Transformer.generate_square_subsequent_mask(len(x)) if causal else None
    for block in encoder.blocks:
        layer = nn.TransformerEncoderLayer(8, 2, 32, 0.0, "gelu")
        attention = layer.self_attn
        attention.in_proj_weight, attention.in_proj_bias = block.project.weight, block.project.bias
        attention.out_proj, layer.linear1, layer.linear2 = block.merge, block.widen, block.narrow
        layer.norm1, layer.norm2 = block.attention_norm, block.output_norm
        x = layer(x, mask)
    return x


def test_sasrec_is_torchs_causal_transformer_on_the_latest_items():
    model = built("SASRec")
    inputs = [model.items.weight[history[-MAX_LEN:]] for history in HISTORIES]
    expected = torch.stack([torch_transformer(model.encoder, x, True)[-1] for x in inputs])
    torch.testing.assert_close(vectors(model, HISTORIES), expected)


def test_bert4rec_reads_a_mask_after_the_history_in_both_directions():
    model, expected = built("BERT4Rec"), []
    for history in HISTORIES:
        x = torch.cat([model.items.weight[history[1 - MAX_LEN :]], model.mask[None]])
        state = model.head(torch_transformer(model.encoder, x, False)[-1])
        expected.append(model.items.weight @ state + model.biases.weight[:, 0])
    scores = model.scores(Query.anonymous(Ragged.from_lists(HISTORIES)))
    torch.testing.assert_close(scores, torch.stack(expected))


def test_gru4rec_is_torchs_gru():
    model, gru = built("GRU4Rec"), nn.GRU(8, 128, bias=False)
    gru.weight_ih_l0, gru.weight_hh_l0 = model.encoder.cell.weight_ih, model.encoder.cell.weight_hh
    states = torch.stack([gru(model.items.weight[h[-MAX_LEN:]])[0][-1] for h in HISTORIES])
    expected = model.encoder.output(states)
    torch.testing.assert_close(vectors(model, HISTORIES), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", ["SASRec", "GRU4Rec", "BERT4Rec"])
def test_a_history_scores_the_same_alone_and_beside_a_long_one(name):
    model = built(name)
    alone, beside = vectors(model, HISTORIES[:1]), vectors(model, HISTORIES)[:1]
    torch.testing.assert_close(alone, beside, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["SASRec", "GRU4Rec", "S3Rec", "CL4SRec", "DuoRec"])
def test_a_later_item_never_changes_an_earlier_output(name):
    model, items = built(name), torch.tensor([[1, 2, 3, 4, 5, 6, 7]])
    age, everywhere = torch.tensor([[3, 2, 1, 0, 2, 1, 0]]), torch.arange(7)
    before = model(items, age, everywhere)
    for slot in range(7):
        after = model(items.index_fill(1, torch.tensor(slot), 20), age, everywhere)
        later_in_its_sequence = (everywhere >= slot) & ((everywhere < 4) == (slot < 4))
        assert torch.equal((after != before).any(1), later_in_its_sequence)
