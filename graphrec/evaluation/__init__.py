"""Ranking metrics, and the evaluation of a recommender or of any lists."""

from graphrec.evaluation.protocol import evaluate
from graphrec.evaluation.report import Report

__all__ = ["Report", "evaluate"]
