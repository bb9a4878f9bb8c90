import pytest
import torch

from graphrec import sampling
from graphrec.data.ragged import Ragged
from graphrec.ops import Adjacency


def adjacency(lists):
    rows = Ragged.from_lists(lists)
    return Adjacency(rows.ptr, rows.values, len(lists))


def shares(values, size):
    return (torch.bincount(values, minlength=size) / len(values)).tolist()


def test_negatives_are_uniform_over_unseen_items():
    sampler = sampling.UnseenSampler(Ragged.from_lists([[0, 1, 2, 3, 4], [0, 2, 3], [4]]), 5)
    users = torch.arange(3).repeat(4000)
    negatives, exists = sampler(users, sampling.seeded(0))
    assert torch.equal(exists, users > 0) and negatives.max() < 5
    assert shares(negatives[users == 1], 5) == pytest.approx([0, 0.5, 0, 0, 0.5], rel=0.1)
    assert shares(negatives[users == 2], 5) == pytest.approx([0.25] * 4 + [0], rel=0.1)


def test_with_two_items_the_negative_is_the_other_one():
    own = torch.arange(50) % 2
    sampler = sampling.UnseenSampler(Ragged(torch.arange(51), own), 2)
    assert torch.equal(sampler(torch.arange(50), sampling.seeded(0))[0], 1 - own)


def test_neighbours_are_distinct_equally_likely_and_independent_of_the_batch():
    graph, rows = adjacency([[1, 2, 3, 4, 5], [0], [], [], [], []]), torch.tensor([1, 0, 2])
    draws = [sampling.sample_neighbours(graph, rows, 2, sampling.seeded(n)) for n in range(600)]
    ptr, edges, weight = draws[0]
    assert ptr.tolist() == [0, 1, 3, 3] and weight.tolist() == [1, 2.5, 2.5]
    assert all(edges[1] != edges[2] for _, edges, _ in draws)
    of_hub = torch.cat([edges[1:] for _, edges, _ in draws])
    assert shares(of_hub, 5) == pytest.approx([0.2] * 5, abs=0.03)
    alone = sampling.sample_neighbours(graph, rows[1:2], 2, sampling.seeded(0))[1]
    assert torch.equal(alone, edges[1:])


PATH = [[1], [0, 2], [1, 3], [2]]


def test_walks_follow_the_transition_matrix():
    starts = torch.zeros(4000, dtype=torch.long)
    walks = sampling.random_walks(adjacency(PATH), starts, 3, sampling.seeded(0))
    assert shares(walks[2], 4) == pytest.approx([0.5, 0, 0.5, 0], rel=0.1)
    assert shares(walks[3], 4) == pytest.approx([0, 0.75, 0, 0.25], rel=0.1)


def test_the_most_visited_nodes_of_a_path():
    # Three steps from node 0 visit node 1 1.75 times, node 2 0.5 times and node 3 0.25 times.
    graph, visits = sampling.most_visited(adjacency(PATH), 2, 2000, 3, sampling.seeded(0))
    assert graph.ptr.tolist() == [0, 2, 4, 6, 8]
    assert graph.col[:2].tolist() == [1, 2] and graph.col[6:].tolist() == [2, 1]
    assert (visits[:2] / 2000).tolist() == pytest.approx([1.75, 0.5], rel=0.1)
