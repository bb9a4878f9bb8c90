"""A fitted model in the caller's IDs: lists, new users, explanations, saving and loading."""

from graphrec.serving.recommender import Embeddings, Recommender, load

__all__ = ["Embeddings", "Recommender", "load"]
