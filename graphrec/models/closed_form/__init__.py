"""Models that are solved rather than trained."""

from graphrec.models.closed_form.popularity import Popularity

__all__ = ["Popularity"]
