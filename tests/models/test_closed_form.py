import numpy as np
import pandas as pd
import pytest
import torch

import graphrec as gr
from graphrec import memory
from graphrec.data.feedback import Feedback, Query
from graphrec.data.ragged import Ragged
from graphrec.models.closed_form import filters, ridge, transition
from graphrec.models.sparse import Sparse

TALL, WIDE = (90, 70, 900), (70, 90, 900)
LINEAR = [
    gr.EASE(),
    gr.EASE(solver="iterative"),
    gr.ChebyCF(),
    gr.GFCF(),
    *(gr.TransitionGraph(solver=solver) for solver in ("dense", "iterative", "sparse")),
]


def log_of(shape):
    """A log in which some users have an item twice."""
    frame = gr.datasets.synthetic(*shape).to_frame()
    again = frame[::9].assign(time=frame["time"].max() + 1)
    return gr.Interactions(pd.concat([frame, again]), time="time")


def lists_of(log):
    rows = log.time_order()
    users, items = log.user_numbers[rows], log.item_numbers[rows]
    return [items[users == user].tolist() for user in range(log.num_users)]


def dense(log):
    r = np.zeros((log.num_users, log.num_items))
    r[log.user_numbers, log.item_numbers] = 1
    return r


def scores(model, log, device="cpu"):
    fitted = gr.fit(model, log, device=device).model
    query = Query.anonymous(Ragged.from_lists(lists_of(log))).to(device)
    return fitted.scores(query).cpu().numpy()


def assert_close(found, expected, tolerance=1e-4):
    np.testing.assert_allclose(found, expected, atol=tolerance * np.abs(expected).max(), rtol=0)


def ease(r, l2):
    p = np.linalg.inv(r.T @ r + l2 * np.eye(r.shape[1]))
    w = -p / np.diag(p)
    np.fill_diagonal(w, 0)
    return r @ w


def spectrum(r, rank):
    normalised = r / np.sqrt(r.sum(1, keepdims=True) * r.sum(0))
    v = np.linalg.svd(normalised)[2][:rank].T
    return normalised.T @ normalised, v @ v.T


def transitions(log, window=14):
    """``T + 0.5 Tᵀ`` and the weighted histories."""
    t, h = np.zeros((log.num_items,) * 2), np.zeros((log.num_users, log.num_items))
    for user, items in enumerate(lists_of(log)):
        for place, item in enumerate(items):
            h[user, item] += 0.6 ** (len(items) - 1 - place)
            for gap, later in enumerate(items[place + 1 : place + 1 + window], 1):
                t[item, later] += 0.85 ** (gap - 1)
    return t + 0.5 * t.T, h


def test_popularity_counts_users_and_not_rows():
    frame = pd.DataFrame({"user": list("uuuvwx"), "item": list("aaabbc")})
    top = gr.fit(gr.Popularity(), gr.Interactions(frame)).recommend(["x"], k=2)
    assert top[["item", "score"]].values.tolist() == [["b", 2.0], ["a", 1.0]]


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("l2", [1.0, 40.0])
def test_ease_matches_its_formula_and_inverts_the_short_side(shape, l2, monkeypatch):
    monkeypatch.setattr(ridge, "PANEL", 16)
    log = log_of(shape)
    assert_close(scores(gr.EASE(l2), log), ease(dense(log), l2))
    assert gr.fit(gr.EASE(l2), log).model.inverse.shape == (70, 70)


def test_iterative_ease_is_close_to_the_exact_one():
    log = log_of(TALL)
    r = dense(log)
    found, expected = scores(gr.EASE(60, solver="iterative"), log), ease(r, 60)
    assert_close(found[r == 0], expected[r == 0], 0.03)


def test_a_ridge_lost_in_rounding_is_refused():
    everyone = Sparse.of(Ragged.from_lists([list(range(50))] * 3), 50)
    with pytest.raises(ValueError, match="l2=1e-12 is too small"):
        ridge.ridge_inverse(everyone, 1e-12)


def test_chebyshev_coefficients_are_those_of_the_reference_code():
    expected = [0.5, -0.4927, 0, -0.0323, 0, 0.0211, 0, -0.0011]
    np.testing.assert_allclose(filters.coefficients(8, 1.5), expected, atol=6e-5)


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize(("order", "rank"), [(8, 6), (3, 6), (1, 0)])
def test_chebycf_matches_its_formula(shape, order, rank):
    log = log_of(shape)
    r = dense(log)
    gram, ideal = spectrum(r, rank)
    values, vectors = np.linalg.eigh(np.eye(len(gram)) - 2 * gram)
    response = np.polynomial.chebyshev.chebval(values, filters.coefficients(order, 2.0))
    w = vectors * response @ vectors.T + 0.3 * ideal
    expected = r * r.sum(0) ** -0.25 @ w * r.sum(0) ** 0.25
    assert_close(scores(gr.ChebyCF(order, 2.0, rank, alpha=0.3, beta=0.25), log), expected)


def test_gfcf_matches_its_formula():
    log = log_of(TALL)
    r = dense(log)
    gram, ideal = spectrum(r, 6)
    expected = r @ gram + 0.3 * r * r.sum(0) ** -0.5 @ ideal * r.sum(0) ** 0.5
    assert_close(scores(gr.GFCF(rank=6), log), expected)


@pytest.mark.parametrize(("solver", "tolerance"), [("dense", 1e-4), ("iterative", 2e-3)])
@pytest.mark.parametrize("window", [2, 14])
def test_transition_graph_matches_its_formula(solver, tolerance, window):
    log = log_of(WIDE)
    r, (t, h) = dense(log), transitions(log, window)
    expected = h @ np.linalg.solve(r.T @ r + 20 * np.eye(log.num_items), t)
    assert_close(scores(gr.TransitionGraph(20, window, solver=solver), log), expected, tolerance)


def test_sparse_transition_graph_keeps_the_diagonal_and_the_strongest(monkeypatch):
    log = log_of(WIDE)
    t, h = transitions(log)
    w = t / (dense(log).sum(0)[:, None] + 20)
    assert_close(scores(gr.TransitionGraph(20, solver="sparse"), log), h @ w)

    monkeypatch.setattr(transition, "NEIGHBOURS", 5)
    model = gr.fit(gr.TransitionGraph(20, solver="sparse"), log, device="cpu").model
    kept = model.transitions.matrix.columns(0, log.num_items).T.numpy()
    assert (kept > 0).sum(1).max() == 5
    assert_close(np.sort(kept)[:, -5:], np.sort(w)[:, -5:])


def test_transition_graph_picks_its_solver_by_size(monkeypatch):
    data, model = Feedback.from_log(log_of(TALL)), gr.TransitionGraph()
    assert model.solver_for(data) == "dense"
    monkeypatch.setattr(transition, "DENSE_ITEMS", 10)
    assert model.solver_for(data) == "iterative"
    monkeypatch.setattr(transition, "ITERATIVE_ROWS", 10)
    assert model.solver_for(data) == "sparse"


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("model", LINEAR, ids=repr)
def test_a_score_is_the_sum_of_its_contributions_and_ignores_the_batch(model, shape):
    log = log_of(shape)
    fitted, lists = gr.fit(model, log, device="cpu").model, lists_of(log)
    together = fitted.scores(Query.anonymous(Ragged.from_lists([*lists, []])))
    assert not together[-1].any()
    one = Query.anonymous(Ragged.from_lists(lists[:1]))
    assert_close(fitted.scores(one)[0], together[0].numpy())
    for item in (int(together[0].argmax()), lists[0][-1], 0):
        own, weights = fitted.contributions(one, item)
        assert own.tolist() == sorted(set(lists[0]))
        assert abs(weights.sum() - together[0, item]) < 3e-3 * together[0].abs().max()


def test_with_settings_equals_a_new_fit_and_leaves_the_original():
    log = log_of(TALL)
    fitted = gr.fit(gr.ChebyCF(), log, device="cpu").model
    changed = fitted.with_settings(beta=0.1, flatness=4)
    query = Query.anonymous(Ragged.from_lists(lists_of(log)))
    assert_close(changed.scores(query), scores(gr.ChebyCF(beta=0.1, flatness=4), log))
    assert fitted.beta == 0.4
    with pytest.raises(ValueError, match="rank takes a new fit"):
        fitted.with_settings(rank=3)


@pytest.fixture(scope="module")
def diagonal():
    numbers = np.arange(200_000)
    frame = pd.DataFrame({"user": numbers, "item": numbers, "time": numbers})
    return gr.Interactions(frame, time="time")


@pytest.mark.parametrize("model", [gr.EASE(), gr.TransitionGraph(solver="dense")], ids=repr)
def test_a_dense_model_that_cannot_fit_is_refused_with_advice(model, diagonal, monkeypatch):
    monkeypatch.setattr(memory, "available", lambda device: 64 * memory.GIB)
    with pytest.raises(ValueError, match=r"needs about 15\d\.\d GiB.*solver='iterative'"):
        gr.fit(model, diagonal)


@pytest.mark.parametrize("model", [gr.ChebyCF(rank=2), gr.TransitionGraph()], ids=repr)
def test_a_wide_catalogue_takes_no_square_array(model, diagonal):
    rec = gr.fit(model, diagonal)
    assert max(tensor.numel() for tensor in rec.model.state_dict().values()) <= 400_000
    assert len(rec.recommend([7], k=3)) == 3


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: gr.EASE(l2=0), "l2"),
        (lambda: gr.EASE(solver="fast"), "solver must be 'exact' or"),
        (lambda: gr.ChebyCF(rank=-1), "rank"),
        (lambda: gr.ChebyCF(order=0), "order"),
        (lambda: gr.TransitionGraph(recency=0), "recency"),
        (lambda: gr.TransitionGraph(decay=2), "decay"),
    ],
)
def test_bad_settings_are_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("model", LINEAR, ids=repr)
def test_cuda_scores_as_the_cpu_does(model, shape):
    log = log_of(shape)
    unseen, estimated = dense(log) == 0, getattr(model, "solver", "") == "iterative"
    on_gpu, on_cpu = (scores(model, log, device)[unseen] for device in ("cuda", "cpu"))
    assert_close(on_gpu, on_cpu, 0.05 if estimated else 1e-3)
    rec = gr.fit(model, log, device="cuda")
    assert len(rec.explain(0, rec.recommend([0], k=1)["item"][0]))
