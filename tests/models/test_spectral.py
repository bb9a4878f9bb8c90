import numpy as np
import pytest
import scipy.sparse
import torch
from scipy.sparse.linalg import svds
from sklearn.utils.extmath import randomized_svd

import graphrec as gr
from graphrec.data.events import Events
from graphrec.data.feedback import Feedback
from graphrec.models.spectral import singular_vectors


def feedback(lists):
    return Feedback(Events.from_lists(lists), 1 + max(map(max, lists)))


def normalised(data):
    ones = np.ones(len(data.seen.values))
    r = scipy.sparse.csr_array((ones, data.seen.values.numpy(), data.seen.ptr.numpy()))
    return r.multiply(r.sum(1)[:, None] ** -0.5).multiply(r.sum(0) ** -0.5).tocsr()


def decompose(data, rank, iterations):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return [part.cpu().numpy() for part in singular_vectors(data, rank, iterations)]


@pytest.mark.parametrize("shape", [(900, 600), (600, 900)])
def test_agrees_with_arpack_and_beats_plain_powers(shape):
    data = Feedback.from_log(gr.datasets.synthetic(*shape, 12_000))
    matrix = normalised(data)
    _, exact, right = svds(matrix, 48, v0=np.ones(min(matrix.shape)))
    u, s, v = decompose(data, 48, 12)

    np.testing.assert_allclose(s, exact[::-1], rtol=2e-3)
    assert np.square(right @ v).sum() / 48 > 0.98
    for vectors in (u, v):
        np.testing.assert_allclose(vectors.T @ vectors, np.eye(48), atol=1e-3)
    np.testing.assert_allclose(u.T @ (matrix @ v), np.diag(s), atol=1e-4)
    plain = randomized_svd(matrix, 48, n_oversamples=16, n_iter=12, random_state=0)[1]
    assert exact.sum() - s.sum() < exact.sum() - plain.sum()


@pytest.mark.parametrize(
    ("lists", "rank"),
    [
        ([[0]], 1),
        ([[0, 1, 2]], 1),
        ([[0], [0, 0], [0]], 1),
        ([[0, 1], [1, 2], [0, 2, 3]], 3),
        ([list(range(200))] * 150, 1),
        ([list(range(100 * (u % 3), 100 * (u % 3 + 1))) for u in range(240)], 3),
    ],
)
@pytest.mark.parametrize("iterations", [1, 12])
def test_a_matrix_of_low_rank_is_rebuilt(lists, rank, iterations):
    data = feedback(lists)
    u, s, v = decompose(data, 8, iterations)
    assert len(s) == min(8, data.num_users, data.num_items)
    assert (s > 0).sum() == rank
    assert not u[:, rank:].any() and not v[:, rank:].any()
    if iterations > 1:
        np.testing.assert_allclose(u * s @ v.T, normalised(data).toarray(), atol=1e-4)


def test_a_graph_of_separate_edges_has_only_ones():
    u, s, v = decompose(feedback([[n] for n in range(500)]), 8, 6)
    np.testing.assert_allclose(s, 1, atol=1e-5)
    np.testing.assert_allclose(u.T @ v, np.eye(8), atol=1e-5)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_finds_the_same_values():
    data = Feedback.from_log(gr.datasets.synthetic(900, 600, 12_000))
    on_gpu = decompose(data.to("cuda"), 48, 12)[1]
    np.testing.assert_allclose(on_gpu, decompose(data, 48, 12)[1], rtol=3e-3)
