"""Distances, ranking, re-ranking, search and ROC. Arrays or tensors in, numbers out."""

from .distance import distance_matrix
from .intervals import interval
from .neighbours import nearest
from .ranking import Scores, evaluate_rank, score_distances, score_features
from .reranking import re_rank
from .verification import Roc, roc

__all__ = [
    "Roc",
    "Scores",
    "distance_matrix",
    "evaluate_rank",
    "interval",
    "nearest",
    "re_rank",
    "roc",
    "score_distances",
    "score_features",
]
