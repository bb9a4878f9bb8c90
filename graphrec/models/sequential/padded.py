"""Encoders that are written on padded batches."""

import torch
from torch import Tensor, nn


class Padded(nn.Module):
    """Makes a sequence model's encoder of a ``module`` on plain ``[batch, length, dim]`` tensors.

    Each row of its input is one sequence, oldest item first, with zeros after its end, and
    ``length`` is at most the model's ``max_len``. Its output has the same shape, or is a tuple that
    starts with such a tensor, as from ``torch.nn.GRU``. A position may depend only on itself and
    earlier ones, so the module needs no mask for the zeros::

        class Recurrent(gr.SequenceModel):
            def make_encoder(self):
                return gr.Padded(nn.LSTM(self.dim, self.dim, batch_first=True))
    """

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: Tensor, age: Tensor, at: Tensor) -> Tensor:
        """The outputs at the slots ``at`` of a packed batch."""
        ends = (age.flatten() == 0).nonzero()[:, 0]
        lengths = ends.diff(prepend=ends.new_full((1,), -1))
        # Sequences of like length go together, so that a few long ones do not pad all the rest.
        classes = torch.bucketize(lengths, 4 ** torch.arange(1, 16, device=x.device))
        slots, states = [], []
        for chosen in (classes == one for one in classes.unique()):
            steps = torch.arange(int(lengths[chosen].max()), device=x.device)
            real = steps < lengths[chosen, None]
            slots.append(((ends - lengths + 1)[chosen, None] + steps)[real])
            batch = x.new_zeros(*real.shape, x.shape[1]).index_put_((real,), x[slots[-1]])
            states.append(self._encode(batch)[real])
        return torch.cat(states).index_select(0, torch.cat(slots).argsort()[at])

    def _encode(self, batch: Tensor) -> Tensor:
        output = self.module(batch)
        output = output[0] if isinstance(output, tuple) else output
        if output.shape[:-1] != batch.shape[:-1]:
            raise ValueError(
                f"{type(self.module).__name__} must give a state for each position, as [batch, "
                f"length, dim], but it turned {list(batch.shape)} into {list(output.shape)}"
            )
        return output
