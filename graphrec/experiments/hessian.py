"""Sharpness: the top eigenvalue of the Hessian of the training loss."""

from dataclasses import replace

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, eigsh
from torch.nn.utils import parameters_to_vector

from graphrec import ops
from graphrec.data import Interactions
from graphrec.experiments.surface import Surface
from graphrec.sampling import seeded
from graphrec.serving import Recommender


def sharpness(rec: Recommender, train: Interactions, *, batches: int = 8, seed: int = 0) -> float:
    """The largest eigenvalue of the Hessian of the training loss, at the fitted weights.

    Lanczos iteration on Hessian–vector products finds it to about 0.1%. Unlike power iteration it
    is not misled by a large negative eigenvalue. Values compare only under the same loss.

    Args:
        rec: What ``fit`` returned.
        train: The log that it was fitted on.
        batches: How many training batches the loss is averaged over.
        seed: Draws the batches and their negatives.
    """
    if isinstance(rec, Recommender) and rec.recipe:  # Sparse gradients have no derivative.
        rec = replace(rec, recipe=replace(rec.recipe, large=False, draws=0))
    surface = Surface(rec, train, batches, seed)
    parameters = surface.parameters

    def flat_gradient(value: torch.Tensor, again: bool) -> torch.Tensor:
        parts = torch.autograd.grad(value, parameters, create_graph=again, materialize_grads=True)
        return torch.cat([part.flatten() for part in parts])

    def product(direction: np.ndarray) -> np.ndarray:
        vector = torch.from_numpy(direction.ravel()).to(parameters[0])
        total = torch.zeros_like(vector)
        with torch.enable_grad(), ops.plain():
            for batch in surface.batches:
                gradient = flat_gradient(surface.objective.loss(batch), again=True)
                total += flat_gradient(gradient @ vector, again=False)
        return (total / len(surface.batches)).cpu().numpy()

    start = parameters_to_vector(surface.noise(seeded(seed))).cpu().numpy()
    hessian = LinearOperator((len(start), len(start)), product, dtype=start.dtype)
    return float(eigsh(hessian, 1, which="LA", v0=start, tol=1e-3, return_eigenvectors=False)[0])
