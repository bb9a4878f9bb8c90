"""The models and people that lists are checked for."""

import numpy as np
import pytest

import graphrec as gr

MODELS = {
    "Popularity": gr.Popularity,
    "BuyAgain": lambda: gr.BuyAgain("30D"),
    "EASE by users": lambda: gr.EASE(half_life="200D"),
    "EASE by items": lambda: gr.EASE(max_items=60),
    "GFCF": gr.GFCF,
    "ChebyCF": gr.ChebyCF,
    "TransitionGraph": gr.TransitionGraph,
    "sparse TransitionGraph": lambda: gr.TransitionGraph(solver="sparse"),
    "AttributeKNN": gr.AttributeKNN,
    "MF": lambda: gr.MF(8),
    "SASRec": lambda: gr.SASRec(8, layers=1),
    "Blend": lambda: gr.Blend([gr.MF(8), gr.EASE()], [1, 2]),
    "Ranker": lambda: gr.Ranker(nominees=30),
}
each_model = pytest.mark.parametrize("name", MODELS)
#: Known users, one who has only attributes, and a stranger.
PEOPLE = [*range(0, 70, 3), 72, "stranger"]


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=2e-4, atol=2e-5)
