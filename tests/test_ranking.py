"""The scorer against a full sort."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from graphrec import ranking
from graphrec.data.feedback import Query
from graphrec.data.ragged import Ragged
from graphrec.ops import selection
from graphrec.ops.cpu import selection as kernels
from graphrec.ops.cpu import tiles
from graphrec.scoring import Table

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def everyone(people, device="cpu"):
    nothing = Ragged(torch.zeros(people + 1, dtype=torch.long), torch.zeros(0, dtype=torch.long))
    return Query(torch.arange(people), nothing).to(device)


def by_vectors(users, items, *arguments):
    model = SimpleNamespace(item_vectors=lambda: items, user_vectors=lambda q: users[q.users])
    return ranking.rank(model, everyone(len(users), users.device), *arguments)


def by_sorted_vectors(*arguments, rough=False):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (("MIN_SORTED", 0), ("FLOATS_FOR_A_PLACE", 0), ("ROUGH_BLOCK", 64)):
            patch.setattr(tiles, name, value)
        patch.setattr(tiles, "has_bfloat16", lambda _: rough)
        patch.setattr(ranking, "MAX_PEOPLE", 9)
        return by_vectors(*arguments)


def by_rough_scores(*arguments):
    return by_sorted_vectors(*arguments, rough=True)


def by_screened_vectors(users, items, k, hidden=None, allowed=None, ties=None):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (("MAX_SCREENED", 99), ("ITEMS_FOR_A_PLACE", 0), ("MIN_WIDTH", 0)):
            patch.setattr(kernels, name, value)
        screen = ranking.screen_of(Table(users, items))
        return by_vectors(users, items, k, hidden, allowed, ties, screen)


def by_scores(users, items, *arguments):
    model = SimpleNamespace(item_vectors=lambda: None, scores=lambda q: users[q.users] @ items.T)
    return ranking.rank(model, everyone(len(users), users.device), *arguments)


def by_plain_torch(users, items, k, hidden=None, allowed=None):
    return selection.of_scores(users @ items.T, min(k, len(items)), hidden, allowed)


def on_cuda(users, items, *arguments):
    return [part.cpu() for part in by_vectors(users.cuda(), items.cuda(), *arguments)]


every_path = pytest.mark.parametrize(
    "path",
    [
        by_vectors,
        by_sorted_vectors,
        by_rough_scores,
        by_screened_vectors,
        by_scores,
        by_plain_torch,
        pytest.param(on_cuda, marks=needs_cuda),
    ],
)


def full_sort(scores, k, hidden=None, allowed=None):
    scores = scores.clone()
    if hidden is not None:
        scores[hidden.rows, hidden.values] = -torch.inf
    if allowed is not None:
        scores[:, ~allowed] = -torch.inf
    best, items = scores.sort(descending=True, stable=True)
    return items.masked_fill(best == -torch.inf, -1)[:, :k], best[:, :k]


def assert_same(found, expected):
    torch.testing.assert_close(tuple(found), expected, rtol=0, atol=0)


@every_path
@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(
    people=st.sampled_from([0, 1, 3, 4, 17, 70]),
    count=st.integers(1, 150),
    dim=st.sampled_from([1, 3, 40]),
    k=st.integers(1, 25) | st.integers(1, 200),
    spread=st.sampled_from([0, 1, 100]),
    hiding=st.sampled_from([None, 3, 200]),
    share=st.sampled_from([None, 0.0, 0.05, 0.8]),
    seed=st.integers(0, 1000),
)
def test_lists_equal_a_full_sort(path, people, count, dim, k, spread, hiding, share, seed):
    # Whole numbers make every score exact, and many of them equal.
    torch.manual_seed(seed)
    users, items = (torch.randint(-spread, spread + 1, (n, dim)).float() for n in (people, count))
    hidden = hiding and Ragged.from_lists(
        [torch.randint(count, (n,)).tolist() for n in torch.randint(hiding, (people,)).tolist()]
    )
    allowed = None if share is None else torch.rand(count) < share
    assert_same(
        path(users, items, k, hidden, allowed), full_sort(users @ items.T, k, hidden, allowed)
    )


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("path", [by_sorted_vectors, by_rough_scores])
def test_skipping_short_vectors_loses_nothing(path, threads):
    torch.manual_seed(0)
    users = torch.randint(-9, 10, (300, 64)).float()
    items = (
        torch.randint(-2, 3, (4000, 64)) * (1 / torch.rand(4000, 1)).clamp(max=500).int()
    ).float()
    # The best item of the last person lies along them, among the shortest: its bound is tight.
    items[:, 0], items[-1], users[-1] = 0, torch.eye(64)[0], torch.eye(64)[0]
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        assert_same(path(users, items, 5), full_sort(users @ items.T, 5))
    finally:
        torch.set_num_threads(before)


def test_the_worst_rounding_to_bfloat16_loses_nothing():
    # Each factor is rounded down by nearly the most that can be, and so is the sum, 2**19 * 1.003.
    users, items = torch.full((4, 9), 256.99), torch.full((200, 9), 256.99)
    users[:, 0], items[:, 1], items[-1, 2] = 0, 262.99, 257
    items[:-1, 0], items[-1, 0] = 20, 0  # The best is the shortest, and so comes last.
    assert by_rough_scores(users, items, 1).items.tolist() == [[199]] * 4


def test_autocast_does_not_change_rough_scores():
    torch.manual_seed(0)
    users, items = (torch.randint(-3, 4, (count, 16)).float() for count in (5, 300))
    with torch.autocast("cpu", torch.float16):
        found = by_rough_scores(users, items, 5)
    assert_same(found, full_sort(users @ items.T, 5))


@pytest.mark.parametrize("scale", [1e-30, 1e-15, 1.0, 1e15])
@pytest.mark.parametrize("dim", [1, 17, 256])
def test_no_score_is_above_its_bound(dim, scale):
    torch.manual_seed(0)
    items = scale * torch.randn(300, dim) * torch.randn(300, dim).mul(2).exp()
    items[0], items[1] = 0, scale
    screen = kernels.Screen.of(items)
    # The worst person for an item lies along what its codes miss.
    codes = torch.from_numpy(screen.codes).mT.flatten(0, 1)[:300]
    missed = items - torch.from_numpy(screen.scales[:300, None]) * codes
    users = torch.cat([torch.randn(5, dim), missed[2:40] / scale])
    bounds = torch.from_numpy(screen.bounds(users.numpy())[:, :300])
    assert (bounds >= users @ items.T).all()
    assert (bounds >= users.double() @ items.double().T).all()


def test_a_screen_lets_few_items_through():
    torch.manual_seed(0)
    user, items = torch.randn(1, 64), torch.randn(20_000, 64)
    bounds = kernels.Screen.of(items).bounds(user.numpy())[0, :20_000]
    assert 20 <= (bounds >= float((items @ user[0]).topk(20).values[-1])).sum() < 40


@pytest.mark.parametrize("people", [1, 20])
def test_items_with_the_same_vector_tie(people):
    torch.manual_seed(0)
    found = by_vectors(torch.randn(people, 67), torch.randn(67).repeat(103, 1), 103)
    assert found.items.tolist() == [list(range(103))] * people


@every_path
@pytest.mark.parametrize(
    ("seen", "allowed", "k", "expected"),
    [
        ([0, 1], None, 1, [2]),
        ([1, 0, 1], None, 2, [2, 3]),
        ([0], [True, True, True, False, False], 10, [1, 2, -1, -1, -1]),
    ],
)
def test_lists_worked_out_by_hand(path, seen, allowed, k, expected):
    items = torch.tensor([[9.0], [8.0], [7.0], [6.0], [5.0]])
    mask = allowed and torch.tensor(allowed)
    assert path(torch.ones(1, 1), items, k, Ragged.from_lists([seen]), mask)[0].tolist() == [
        expected
    ]


@every_path
@pytest.mark.parametrize("people", [1, 20])
@pytest.mark.parametrize("side", [0, 1])
def test_nan_is_an_error(path, people, side):
    pair = torch.ones(people, 64), torch.arange(2000.0).flip(0)[:, None].repeat(1, 64)
    pair[side][-1, 1] = torch.nan
    with pytest.raises(ValueError, match="NaN scores"):
        path(*pair, 3)


def test_top_k_leaves_the_scores_alone():
    scores = torch.tensor([[1.0, -torch.inf, 3.0, torch.inf]])
    before = scores.clone()
    assert ranking.top_k(scores, 4, Ragged.from_lists([[2]])).items.tolist() == [[3, 0, -1, -1]]
    assert scores.equal(before)


def test_bad_arguments_are_named():
    scores = torch.ones(2, 3)
    with pytest.raises(ValueError, match="k must be at least 1"):
        ranking.top_k(scores, 0)
    with pytest.raises(ValueError, match="hidden must have a row for each of 2"):
        ranking.top_k(scores, 1, Ragged.from_lists([[0]]))
    with pytest.raises(ValueError, match="allowed must have one bool for each of 3"):
        ranking.top_k(scores, 1, allowed=torch.ones(2, dtype=torch.bool))


def test_a_large_job_forms_no_array_of_people_by_items():
    count = 200_000
    items = torch.arange(count, dtype=torch.float32)[:, None] - (count - 9)
    hidden = Ragged(torch.arange(count + 1), torch.full((count,), count - 1))
    users, items = torch.ones(count, 1), items.clamp(min=0)
    by_vectors(users[:2000], items, 1)
    tracemalloc.start()
    try:
        found = by_vectors(users, items, 2, hidden)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found.items.unique(dim=0).tolist() == [[count - 2, count - 3]]
    assert peak < 1 << 30


def test_a_model_without_vectors_is_asked_in_pieces(monkeypatch):
    monkeypatch.setattr(ranking, "MAX_SCORES", 4000)
    asked = []

    def scores(query):
        asked.append(len(query))
        return torch.zeros(len(query), 100)

    ranking.rank(SimpleNamespace(item_vectors=lambda: None, scores=scores), everyone(500), 3)
    assert sum(asked) == 500 and max(asked) == 40


@needs_cuda
def test_cuda_scores_are_float32_where_tf32_is_allowed(monkeypatch):
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32")
    items = (1 + torch.arange(256) * 2.0**-20)[:, None] * torch.eye(64)[0]
    assert on_cuda(torch.ones(64, 64), items, 3)[0].tolist() == [[255, 254, 253]] * 64


@pytest.mark.parametrize("people", [1, 40, 1100])
def test_ties_go_to_the_item_with_more_people_on_every_path(people):
    random = np.random.default_rng(people)
    users, items = (torch.from_numpy(random.integers(3, size=(n, 2))).float() for n in (people, 90))
    lists = [random.integers(90, size=6).tolist() for _ in range(people)]
    histories, scores = Ragged.from_lists(lists), users @ items.T
    counts = np.bincount([item for own in lists for item in set(own)], minlength=90)
    expected = [
        [item for item in np.lexsort((-counts, -row)) if item not in own][:25]
        for row, own in zip(scores.numpy(), lists, strict=True)
    ]
    rules = 25, histories, None, ranking.ties_of(histories, 90)
    query = Query(torch.arange(people), histories)
    assert ranking.rank(Table(users, items), query, *rules).items.tolist() == expected
    assert ranking.top_k(scores, *rules).items.tolist() == expected
    assert selection.of_scores(scores, *rules)[0].tolist() == expected  # as on a GPU
