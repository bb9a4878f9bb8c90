"""Grouping similar queries, and drawing the items that stand in for the catalogue in a group."""

import torch
from torch import Generator, Tensor

from graphrec.ops.dense import linear, unit
from graphrec.ops.groups import GRAIN, SIZE

#: Groups draw from a pool of about this many items, so their cost stops growing with the catalogue.
POOL = 1 << 17
#: The share of the draws that follow the prior, which bounds the weight of an unlikely item.
FLOOR = 0.05
#: A group's mean is shorter than its queries, so its logits are stretched by this much.
STRETCH = 1.4
#: A CPU draws for as many groups at a time as have this many logits, which stay in its cache.
LOGITS_AT_ONCE = 1 << 21


@torch.no_grad()
def draw_groups(
    queries: Tensor,
    items: Tensor,
    prior: Tensor,
    count: int,
    cosine: bool,
    generator: Generator,
    shard: slice = slice(None),
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Group the queries. Each group draws about ``count`` items by the softmax of its mean.

    Args:
        queries: ``[batch, dim]``, at the scale of logits.
        items: ``[items, dim]``.
        prior: ``[items]``, a positive guess at each item's share of any softmax.
        cosine: Whether to take the items at length 1.
        shard: The groups to keep.

    Returns:
        The queries in those groups; and the ``slots``, ``items`` and ``log_q`` of :class:`Groups`.
    """
    slots = _arrange(unit(queries))
    group, pool, log_pool = slots // SIZE, None, torch.zeros_like(prior)
    sizes, count = torch.bincount(group), min(count, 4 * len(items))
    centres = queries.new_zeros(len(sizes), queries.shape[1]).index_add_(0, group, queries)
    if len(items) > POOL:
        chances = (POOL / prior.sum() * prior).clamp_(max=1)
        lots = torch.rand(len(items), generator=generator, device=items.device)
        (pool,) = (lots < chances).nonzero(as_tuple=True)
        log_pool = chances[pool].log()
        items, prior = items.index_select(0, pool), prior[pool] / log_pool.exp()
    centres, prior = STRETCH * centres / sizes.clamp(min=1)[:, None], prior / prior.sum()
    scales = items.norm(dim=1).clamp_(min=1e-12).reciprocal_() if cosine else prior.new_ones(())

    def draw(logits: Tensor) -> tuple[Tensor, Tensor]:
        shares = torch.addcmul(-log_pool, logits, scales).softmax(1).lerp_(prior, FLOOR)
        return _systematic(shares, count + -count % GRAIN, generator)

    step = LOGITS_AT_ONCE // len(items) + 1 if items.is_cpu else len(centres)
    parts = (draw(x) for some in centres.split(4 * step) for x in linear(some, items).split(step))
    drawn, log_q = map(torch.cat, zip(*parts, strict=True))
    drawn, log_q = drawn if pool is None else pool[drawn], log_q + log_pool[drawn]
    kept = torch.arange(len(drawn), device=drawn.device)[shard].contiguous()
    (mine,) = torch.isin(group, kept).nonzero(as_tuple=True)
    slots = torch.searchsorted(kept, group[mine]) * SIZE + slots[mine] % SIZE
    return mine, slots, drawn[kept], log_q[kept]


def _arrange(x: Tensor) -> Tensor:
    """Each row's slot, from halving the rows along their main direction again and again."""
    halvings = ((len(x) - 1) // SIZE).bit_length()
    size = -(-len(x) >> halvings)
    # Copies of the first rows make the halves equal, and are left out at the end.
    order = torch.arange(size << halvings, device=x.device)[None]
    for _ in range(halvings):
        part = x.index_select(0, order.flatten() % len(x)).unflatten(0, order.shape)
        # One step of power iteration on the covariance, from the line between two of the rows.
        along = (part[:, :1] - part[:, -1:]) @ part.mT
        along = (along - along.mean(2, keepdim=True)) @ part @ part.mT
        order = order.gather(1, along[:, 0].argsort(dim=1, stable=True)).view(2 * len(order), -1)
    places = order.flatten().argsort()[: len(x)]
    return places // size * SIZE + places % size


def _systematic(shares: Tensor, count: int, generator: Generator) -> tuple[Tensor, Tensor]:
    """At most ``count`` distinct columns of each row, and the log of the chance that each had.

    The chances are laid end to end, and a comb with teeth 1 apart falls on them. That has less
    variance than independent draws. ``shares`` sum to 1 in each row, and are overwritten.
    """
    chances = shares.mul_(count).clamp_(max=1)
    # What the certain columns cannot take goes to the others.
    chances.mul_(count / chances.sum(1, keepdim=True)).clamp_(max=1)
    shift = torch.rand(len(shares), 1, generator=generator, device=shares.device)
    teeth = shift + torch.arange(count, device=shares.device)
    found = torch.searchsorted(chances.cumsum(1), teeth, right=True)
    # Rounding can put two teeth on one certain column.
    spare = (found == shares.shape[1]) | (found.diff(prepend=found[:, :1] - 1) == 0)
    found.clamp_(max=shares.shape[1] - 1)
    return found, chances.gather(1, found).log_().masked_fill_(spare, torch.inf)
