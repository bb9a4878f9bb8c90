"""Refusing an encoder whose states read what they must not."""

import torch
from torch import Tensor

from graphrec.data.events import Events
from graphrec.models.sequential.network import SequenceNetwork
from graphrec.randomness import seeding


@torch.no_grad()
def require_causal(model: SequenceNetwork, training: bool = False) -> None:
    """Raise if a state depends on another sequence of its batch, or on a later item of its own."""
    width, name = min(model.max_len, 4), type(model).__name__
    # Two rows of sequences of two items.
    age = (torch.arange(width - 1, -1, -1, device=model.device) % 2).repeat(2, 1)
    ends = age.flatten() + torch.arange(age.numel(), device=age.device)
    before = model.training
    model.train(training)
    for table in model.item_tables().values():  # Their dropout depends on the items asked for.
        table.eval()
    mixes = any(_reads_others(model, age, ends == end) for end in (ends[0], ends[-1]))
    peeks = _reads_others(model, age, age.flatten() > 0)
    model.train(before)
    if mixes:
        raise ValueError(
            f"the encoder of {name} mixes users: a state changes with the other sequences of its "
            "batch. A packed row holds several of them, so write the encoder on [batch, length, "
            "dim] tensors, batch first, and have make_encoder return Padded(encoder)"
        )
    if peeks:
        raise ValueError(
            f"the encoder of {name} peeks at its target: a state changes with a later item. "
            "Let each position read only itself and earlier ones, as under a causal mask"
        )


def _reads_others(model: SequenceNetwork, age: Tensor, kept: Tensor) -> bool:
    """Whether the states at the slots ``kept`` change with the items in all other slots."""
    slots, states = torch.arange(age.numel(), device=age.device), []
    for items in (slots, slots + ~kept):
        rows = Events(age.new_tensor([0, len(slots)]), items % len(model.items.weight))
        with seeding(0, age.device):
            states.append(model(model.tokens(rows).values.unflatten(0, age.shape), age, slots))
    before, after = (state[kept] for state in states)
    return bool((before - after).norm() > 1e-4 * before.norm())
