"""Models that are solved rather than trained."""

from graphrec.models.closed_form.ease import EASE
from graphrec.models.closed_form.filters import GFCF, ChebyCF
from graphrec.models.closed_form.neighbours import AttributeKNN
from graphrec.models.closed_form.popularity import BuyAgain, Popularity
from graphrec.models.closed_form.transition import TransitionGraph

__all__ = ["EASE", "GFCF", "AttributeKNN", "BuyAgain", "ChebyCF", "Popularity", "TransitionGraph"]
